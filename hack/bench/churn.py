"""The memory of Plimsoll's components while a cluster piles up leftovers, by the stand-in."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

from binaries import Binaries
from client import Json
from measure_recommender import PATIENCE, require_autoscalers
from measure_updater import require_pods, updater_flags
from measure_webhook import admission_review, verified_patch
from objects import PODS_PER_VPA
from process import Component, wait_for
from report import log, ratio, table
from sandbox import Sandbox
from standin.api import Api
from standin.world import World

INTERVAL = 1
SETTLING_PASSES = 3
# The recommender remembers a departed pod for ten minutes, in case an OOM kill is reported late.
GRACE_SECONDS = 610
FLAGS = {
    "recommender": (f"--recommender-interval={INTERVAL}s",),
    "updater": updater_flags(INTERVAL),
    "admission": (),
}


def run(binaries: Binaries, specimens: dict[str, Json], pods: int) -> Json:
    """Figures by role and stage. Each stage adds to the ones before."""
    figures: Json = {}
    # Apart, since the updater would act on what the recommender publishes.
    for roles in (["recommender"], ["updater", "admission"]):
        if chosen := {role: binaries[role] for role in roles if role in binaries}:
            log(f"generating {pods:,} pods")
            figures |= _measure(chosen, World(specimens, pods))
    return {"pods": pods, "roles": figures}


def tables(figures: Json) -> str:
    rows = []
    for role, stages in figures["roles"].items():
        start = next(iter(stages.values()))["rss_mib"]
        for stage, found in stages.items():
            rss = found["rss_mib"]
            rows.append([f"{role}: {stage}", rss, found["peak_rss_mib"], ratio(rss, start)])
    head = ["", "resident MiB", "peak MiB in this stage", "resident, to the start"]
    return table(f"Memory as leftovers pile up, {figures['pods']:,} pods", head, rows)


def _stages(world: World, pause: float) -> dict[str, Callable[[], None]]:
    """In proportion to the cluster: 1,000, 60,000 and 50,000 at 1,500 workloads."""
    rollouts, old, jobs = world.size * 2 // 3, world.size * 40, world.size * 100 // 3

    def roll_out_later() -> None:
        time.sleep(pause)
        world.roll_out(rollouts)

    return {
        "at the start": lambda: None,
        f"after {rollouts:,} rollouts": partial(world.roll_out, rollouts),
        "and as many again, later": roll_out_later,
        f"and {old:,} old ReplicaSets": partial(world.add_old_replica_sets, old),
        f"and {jobs:,} finished Jobs with their pods": partial(world.run_jobs, jobs),
        "and a relist of everything": world.store.expire,
    }


def _measure(binaries: Binaries, world: World) -> Json:
    if "recommender" in binaries:
        world.add_history()
    else:
        world.recommend_current_requests()
    figures: Json = {role: {} for role in binaries}
    with Sandbox() as sandbox:
        api, store = Api(sandbox, world.store, world.pod_metrics), world.store
        sandbox.callback(api.check)
        running = {role: sandbox.start(binary, *FLAGS[role]) for role, binary in binaries.items()}
        alive = list(running.values())
        for role, process in running.items():
            sandbox.callback(process.stop, grace=0)
            wait_for(role, partial(process.http.raw, "GET", "/readyz"), PATIENCE, alive)
        _settle(running, world)
        watches = len(store.watches)
        pause = GRACE_SECONDS if "recommender" in running else INTERVAL
        for stage, happen in _stages(world, pause).items():
            happen()
            wait_for("the watches", lambda: store.watches_up_to_date() >= watches, PATIENCE, alive)
            for role, rss in _settle(running, world).items():
                figures[role][stage] = {
                    "rss_mib": rss,
                    "peak_rss_mib": running[role].memory_mib("VmHWM"),
                }
                running[role].forget_peak()
                log(f"{role} {stage}: {json.dumps(figures[role][stage])}")
    return figures


def _settle(running: dict[str, Component], world: World) -> dict[str, float]:
    """The median resident MiB over a few passes, after which each must still know the cluster."""

    def passes() -> list[float]:
        return [
            process.total(f"vpa_{role}_execution_latency_seconds_count", step="total")
            for role, process in running.items()
            if role != "admission"
        ]

    sizes: dict[str, list[float]] = {role: [] for role in running}
    enough = max(passes(), default=0) + SETTLING_PASSES

    def settled() -> bool:
        time.sleep(INTERVAL / 2)
        for role, process in running.items():
            sizes[role].append(process.memory_mib())
        return min(passes(), default=enough) >= enough

    wait_for("more passes", settled, PATIENCE, running.values())
    if recommender := running.get("recommender"):
        require_autoscalers(recommender, world.size)
    if updater := running.get("updater"):
        require_pods(updater, world.size * PODS_PER_VPA)
    webhook = running.get("admission")
    if webhook and not verified_patch(webhook.webhook, admission_review(world.example_pod())):
        raise RuntimeError("the webhook no longer sizes pods")
    return {role: statistics.median(each) for role, each in sizes.items()}
