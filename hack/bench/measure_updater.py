"""What an updater costs while every pod is in range."""

import statistics
import time
from collections import Counter
from collections.abc import Callable

from client import Json
from process import Component, wait_for

WARM_UP_PASSES = 2
PATIENCE = 1200


def updater_flags(interval: float) -> tuple[str, ...]:
    return f"--updater-interval={interval:g}s", "--use-admission-controller-status=false"


def measure_updater(
    process: Component,
    writes: Callable[[], Counter[str]],
    pods: int,
    interval: float,
    intervals: int,
) -> Json:
    """Counters are read while the updater rests, so `interval` has to be longer than a pass."""
    before = writes()

    def warm() -> tuple[float, float] | None:
        time.sleep(interval)
        progress = _progress(process)
        return progress if progress[1] >= WARM_UP_PASSES else None

    cpu_before, passes_before = wait_for("updater passes", warm, PATIENCE, [process])
    rss = []
    for _ in range(intervals):
        time.sleep(interval)
        rss.append(process.memory_mib())
    cpu, passes = _progress(process)
    peak = process.memory_mib("VmHWM")
    if touched := [resource for resource in writes() - before if resource.startswith("pods")]:
        raise RuntimeError(f"the updater touched pods that were in range: {touched}")
    if passes == passes_before:
        raise RuntimeError(f"the updater finished no pass in {intervals} intervals")
    require_pods(process, pods)
    return {
        "cpu_s_per_pass": (cpu - cpu_before) / (passes - passes_before),
        "passes": passes - passes_before,
        "rss_mib": statistics.median(rss),
        "peak_rss_mib": peak,
    }


def require_pods(process: Component, pods: int) -> None:
    """An updater that overlooked pods would look cheap."""
    gauge = "vpa_updater_controlled_pods_total"
    wait_for(f"{gauge} to be {pods}", lambda: process.total(gauge) == pods, alive=[process])


def _progress(process: Component) -> tuple[float, float]:
    """(CPU-seconds, finished passes), read between two passes unless it never rests."""
    for _ in range(100):
        cpu = process.cpu_seconds()
        time.sleep(0.2)
        if process.cpu_seconds() - cpu < 0.001:
            break
    return cpu, process.total("vpa_updater_execution_latency_seconds_count", step="total")
