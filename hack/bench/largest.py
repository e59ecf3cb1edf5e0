"""Plimsoll's components on clusters up to the largest that Kubernetes supports, by the stand-in."""

import json
from pathlib import Path

from binaries import Binaries
from client import Json
from measure_recommender import PATIENCE, Passes
from measure_updater import measure_updater, updater_flags
from measure_webhook import measure_webhook
from objects import PODS_PER_VPA
from process import wait_for
from report import log, ratio, table
from sandbox import Sandbox
from standin.api import Api
from standin.world import World

WARM_UP_PASSES, PASSES = 2, 5
LOAD_SECONDS = 3
ROWS = {
    "rss_mib": "resident MiB",
    "peak_rss_mib": "peak MiB",
    "cpu_s_per_pass": "CPU seconds a pass",
    "cpu_us_per_pod": "CPU µs a pass per pod",
    "writes_per_pass": "API writes a pass",
    "cpu_us_per_request": "CPU µs a request",
}


def run(binaries: Binaries, specimens: dict[str, Json], sizes: list[int]) -> Json:
    """Figures by number of pods and role."""
    figures: Json = {}
    for pods in sizes:
        log(f"generating {pods:,} pods")
        world, figures[str(pods)] = World(specimens, pods), {}
        for role, binary in binaries.items():
            with Sandbox() as sandbox:
                api = Api(sandbox, world.store, world.pod_metrics)
                try:
                    found = _measure(role, binary, sandbox, api, world)
                finally:
                    api.check()
            if "cpu_s_per_pass" in found:
                found["cpu_us_per_pod"] = found["cpu_s_per_pass"] / pods * 1e6
            figures[str(pods)][role] = found
            log(f"{binary.name}: {json.dumps(found)}")
    return figures


def tables(figures: Json) -> str:
    sizes, grown = list(figures.values()), len(figures) > 1
    rows = []
    for role, found in sizes[0].items():
        for key in (key for key in ROWS if key in found):
            values = [each[role][key] for each in sizes]
            rows.append([f"{role}: {ROWS[key]}", *values, *[ratio(values[-1], values[0])] * grown])
    head = ["", *(f"{int(pods):,} pods" for pods in figures), *["growth"] * grown]
    return table("Large clusters, with a week of history", head, rows)


def _measure(role: str, binary: Path, sandbox: Sandbox, api: Api, world: World) -> Json:
    pods = world.size * PODS_PER_VPA
    interval = max(1, pods / 50_000)
    if role == "recommender":
        world.add_history()
        process = sandbox.start(binary, f"--recommender-interval={interval:g}s")
        with Passes(process, world, api.writes) as passes:
            figures = passes.measure(WARM_UP_PASSES, PASSES, world.size)
        process.stop(grace=0)  # It would save every checkpoint first.
        return figures
    world.recommend_current_requests()
    process = sandbox.start(binary, *(updater_flags(interval) if role == "updater" else ()))
    wait_for("the first lists", lambda: process.http.raw("GET", "/readyz"), PATIENCE, [process])
    if role == "updater":
        return measure_updater(process, api.writes, pods, interval, PASSES)
    figures = measure_webhook(process, world.example_pod(), sandbox.dir, LOAD_SECONDS)
    process.stop(grace=0)  # It would wait for its callers to leave.
    return figures
