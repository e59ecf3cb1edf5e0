"""What a recommender costs from one request for metrics to the next, which is one pass."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, Self

from client import Json
from process import Component, Process, wait_for

PATIENCE = 1200


class UsageSource(Protocol):
    on_pass: Callable[[], None] | None


@dataclass(frozen=True)
class Mark:
    time: float
    cpu: float
    rss: float
    apiserver_cpu: float
    writes: Counter[str]


class Passes:
    """Reads the counters at each pass, for the length of a with block."""

    def __init__(
        self,
        process: Component,
        source: UsageSource,
        writes: Callable[[], Counter[str]],
        apiserver: Process | None = None,
    ) -> None:
        self._process, self._source, self._writes = process, source, writes
        self._apiserver = apiserver
        self.marks: list[Mark] = []

    def __enter__(self) -> Self:
        self._source.on_pass = self._mark
        return self

    def __exit__(self, *_: object) -> None:
        self._source.on_pass = None

    def _mark(self) -> None:
        cpu, rss = self._process.cpu_seconds(), self._process.memory_mib()
        apiserver_cpu = self._apiserver.cpu_seconds() if self._apiserver else 0
        self.marks.append(Mark(time.monotonic(), cpu, rss, apiserver_cpu, self._writes()))

    def measure(self, warm_up: int, count: int, vpas: int) -> Json:
        """Waits for `count` passes after the first `warm_up`."""
        needed = warm_up + count + 1
        wait_for("steady passes", lambda: len(self.marks) >= needed, PATIENCE, [self._process])
        peak = self._process.memory_mib("VmHWM")
        require_autoscalers(self._process, vpas)
        steady = self.marks[warm_up:needed]
        first, last = steady[0], steady[-1]
        writes = last.writes - first.writes
        figures = {
            "cpu_s_per_pass": (last.cpu - first.cpu) / count,
            "cpu_s_each_pass": [round(b.cpu - a.cpu, 4) for a, b in pairwise(steady)],
            "s_between_passes": (last.time - first.time) / count,
            "rss_mib": statistics.median(mark.rss for mark in steady),
            "peak_rss_mib": peak,
            "writes_per_pass": writes.total() / count,
            "writes_each_pass": [(b.writes - a.writes).total() for a, b in pairwise(steady)],
            "writes_per_pass_by_resource": {k: n / count for k, n in writes.items()},
            "writes_per_warm_up_pass": (first.writes - self.marks[0].writes).total() / warm_up,
        }
        if self._apiserver:
            figures["apiserver_cpu_s_per_pass"] = (last.apiserver_cpu - first.apiserver_cpu) / count
        return figures


def require_autoscalers(process: Component, vpas: int) -> None:
    """A recommender that overlooked autoscalers, or their pods, would look cheap."""
    gauge = "vpa_recommender_vpa_objects_count"
    served = {"has_recommendation": "true", "matches_pods": "true"}
    wait_for(
        f"{gauge} to be {vpas}", lambda: process.total(gauge, **served) == vpas, alive=[process]
    )
