"""What each feature adds, on a fleet under a policy, with a week of history."""

import functools
import json
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs

import history
from binaries import Binaries
from client import HOST, Json
from control_plane import ControlPlane
from fleet import Fleet
from kubelets import PRESSURE_RATES, labels, serve_kubelets
from measure_recommender import Passes
from metrics_api import Usage
from objects import REQUESTS, VPA_API
from policy import enrol
from prometheus import serve_proxy, start_prometheus
from report import log, ratio, table
from sandbox import Sandbox
from scale import INTERVAL, ROWS, measure_others
from writes import PASSES, WARM_UP_PASSES, seed_history, weekly_usage

NO_PRESSURE = "--pressure-source=none"
ADAPTIVE, FORECAST = "--default-estimator=adaptive", "--default-forecast=true"
PROMETHEUS = "--usage-source=prometheus"
EVERYTHING = "everything from kubelets"
VARIANTS = {
    "none of these": [NO_PRESSURE],
    "usage from kubelets": ["--usage-source=kubelet", NO_PRESSURE],
    "pressure from kubelets": ["--pressure-source=kubelet"],
    "adaptive": [ADAPTIVE, NO_PRESSURE],
    "forecasts": [FORECAST, NO_PRESSURE],
    EVERYTHING: ["--usage-source=kubelet", ADAPTIVE, FORECAST],
    "usage and pressure from Prometheus": [PROMETHEUS],
    "everything from Prometheus": [PROMETHEUS, ADAPTIVE, FORECAST],
}
TEMPLATE = {
    "metadata": {"annotations": {"plimsoll.dev/profile": "vpa"}},
    "spec": {"updatePolicy": {"updateMode": "InPlaceOrRecreate"}},
}
SHORT_WARM_UP, FEW_PASSES = 2, 5


def run(sets: dict[str, Binaries], vpas: int, variants: list[str], differ: bool) -> Json:
    """Figures by variant or "upstream", and then by role."""
    figures: Json = {}
    with Sandbox() as sandbox:
        log(f"loading {vpas:,} workloads")
        fleet, ours = (
            Fleet(ControlPlane(sandbox), vpas, with_vpas=False, differ=differ),
            sets["Plimsoll"],
        )
        usage = weekly_usage(fleet)
        fleet.report_usage(usage)
        serve_kubelets(fleet, usage)
        with sandbox.start(ours["recommender"], "--recommender-interval=1h") as process:
            enrol(fleet, process, {"template": TEMPLATE})
        for vpa in fleet.api.get(f"{VPA_API}/verticalpodautoscalers")["items"]:
            fleet.add_autoscaler(vpa)
        prometheus = functools.cache(lambda: _prometheus_flags(fleet, usage))
        for name in variants:
            flags = VARIANTS[name] + (prometheus() if PROMETHEUS in VARIANTS[name] else [])
            passes = (WARM_UP_PASSES, PASSES // 2) if name == EVERYTHING else None
            figures[name] = {"recommender": _recommender(fleet, ours["recommender"], flags, passes)}
            if name == EVERYTHING:
                figures[name] |= measure_others(fleet, ours, ADAPTIVE, FORECAST)
                if theirs := sets.get("upstream"):
                    own = {"recommender": _recommender(fleet, theirs["recommender"], [], None)}
                    figures["upstream"] = own | measure_others(fleet, theirs)
            log(f"{name}: {json.dumps(figures[name])}")
    return figures


def tables(figures: Json) -> str:
    theirs, rows = figures.get("upstream"), []
    for name, roles in figures.items():
        for role, found in roles.items():
            for key in (key for key in ROWS if key in found and name != "upstream"):
                # Routine writes come round every 15 passes, which only one variant waits for.
                if key != "writes_per_pass" or name == EVERYTHING:
                    row = [f"{name}: {role}: {ROWS[key]}", found[key]]
                    other = theirs[role][key] if theirs else None
                    rows.append(row + ([other, ratio(found[key], other)] if other else []))
    return table("Features", ["", "Plimsoll", *["upstream", "ratio"] * bool(theirs)], rows)


def _recommender(
    fleet: Fleet, binary: Path, flags: list[str], passes: tuple[int, int] | None
) -> Json:
    def annotations(workload: int, container: str) -> dict[str, str]:
        adaptive = history.adaptive_state(workload, container) if ADAPTIVE in flags else {}
        return adaptive | (history.load_history(workload) if FORECAST in flags else {})

    seed_history(fleet, annotations)
    with (
        fleet.plane.sandbox.start(binary, f"--recommender-interval={INTERVAL}s", *flags) as process,
        Passes(process, fleet, fleet.plane.writes) as marks,
    ):
        figures = marks.measure(*passes or (SHORT_WARM_UP, FEW_PASSES), fleet.size)
        if FORECAST in flags:
            _require_forecasts(fleet)
        return figures


def _require_forecasts(fleet: Fleet) -> None:
    """One that had lost its history would look cheap."""
    for vpa in fleet.api.get(f"{VPA_API}/verticalpodautoscalers")["items"]:
        reasons = {each["type"]: each.get("reason") for each in vpa["status"]["conditions"]}
        if reasons.get("Forecasting") not in ("BeatsReacting", "NoBetterThanReacting"):
            raise RuntimeError(f"{vpa['metadata']['name']} has no forecast: {reasons}")


def _prometheus_flags(fleet: Fleet, usage: Usage) -> list[str]:
    sandbox, first = fleet.plane.sandbox, list[str]()

    def on_query(form: bytes) -> None:
        """Each pass makes the same queries."""
        query = parse_qs(form.decode())["query"][0]
        if not first:
            first.append(query)
        if query == first[0] and fleet.on_pass:
            fleet.on_pass()

    port = serve_proxy(sandbox, start_prometheus(sandbox, _samples(fleet, usage)), on_query)
    return [
        f"--prometheus-address=https://{HOST}:{port}",
        f"--prometheus-ca-file={sandbox.certs.ca}",
    ]


def _samples(fleet: Fleet, usage: Usage) -> Iterator[str]:
    now = int(time.time())
    times = range(now - 180, now + 900, 60)
    for pod in fleet.pods():
        for container in REQUESTS:
            (cores, size), own = usage(pod, container), labels(pod, container)
            for name, rate in {
                "container_cpu_usage_seconds_total": cores,
                **PRESSURE_RATES,
            }.items():
                yield "".join(
                    f"{name}{{{own}}} {rate * (it - times[0]):.3f} {it}\n" for it in times
                )
            yield "".join(
                f"container_memory_working_set_bytes{{{own}}} {size} {it}\n" for it in times
            )
