"""Child processes, what they cost, and waiting on them."""

from __future__ import annotations

import ctypes
import functools
import http.client
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from client import Client

T = TypeVar("T")
_libc = ctypes.CDLL(None)


def wait_for(
    what: str, probe: Callable[[], T | None], timeout: float = 60, alive: Iterable[Process] = ()
) -> T:
    """Poll until probe() is truthy. I/O errors mean "not yet"; a dead process fails at once."""
    deadline, last = time.monotonic() + timeout, None
    while time.monotonic() < deadline:
        for process in alive:
            process.check()
        try:
            if result := probe():
                return result
        except (OSError, http.client.HTTPException) as error:
            last = error
        time.sleep(0.1)
    raise TimeoutError(f"waited {timeout:g} s for {what}") from last


class Process:
    """A child whose output goes to a log file. It dies with the thread that started it."""

    def __init__(self, argv: Sequence[str | Path], log: Path, env: Mapping[str, str]) -> None:
        self.log = log
        with log.open("wb") as out:
            self.popen = subprocess.Popen(
                argv,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                preexec_fn=functools.partial(_libc.prctl, 1, int(signal.SIGKILL)),  # PDEATHSIG
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def check(self) -> None:
        """Raise, with the end of the log, if the process has exited."""
        if (code := self.popen.poll()) is not None:
            tail = self.log.read_text(errors="replace")[-2000:]
            raise RuntimeError(f"{self.log.stem} exited with {code}:\n{tail}")

    def cpu_seconds(self) -> float:
        """utime + stime as in /proc/PID/stat, but from the CPU clock, so not cut to 10 ms."""
        self.check()
        return time.clock_gettime(~self.popen.pid << 3 | 2)  # clock_getcpuclockid(3)

    def memory_mib(self, field: str = "VmRSS") -> float:
        """A size from /proc/PID/status, such as VmRSS or VmHWM."""
        self.check()
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def forget_peak(self) -> None:
        """Start VmHWM over from the present size."""
        Path(f"/proc/{self.popen.pid}/clear_refs").write_text("5")

    def stop(self, grace: float = 5) -> int:
        """SIGTERM, then SIGKILL after `grace` seconds; return the exit code."""
        self.popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(grace)
        self.popen.kill()
        return self.popen.wait()


class Component(Process):
    """A running VPA binary."""

    http: Client
    """Its --address: /metrics and /health-check."""
    webhook: Client
    """Its --port (admission controller only)."""

    def total(self, metric: str, **labels: str) -> float:
        """The sum of a metric's series that have these labels."""
        return sum(v for found, v in self.http.samples(metric) if labels.items() <= found.items())
