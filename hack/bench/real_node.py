"""A cluster of hack/cluster.sh with a real kubelet, and every version of its workloads' pods."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from client import Json

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "hack/cluster.sh"


def node_obstacle() -> str:
    """Why this machine cannot run one, or nothing."""
    return subprocess.check_output([CLUSTER, "node-obstacle"], text=True).strip()


class RealNode(ExitStack):
    """It ends with its with block. `binaries` has the components and the plugin."""

    def __init__(self, binaries: Path) -> None:
        super().__init__()
        self._binaries = binaries
        self.events: list[tuple[float, Json]] = []
        """The pods of the namespace default as a watch brings them, each with the time."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="plimsoll.")))
            self._dir = folder / "k"
            subprocess.check_call([CLUSTER, "up", "--node", self._dir], stdout=subprocess.DEVNULL)
            stack.callback(subprocess.call, [CLUSTER, "down", self._dir])
            images: list[str | Path] = ["--binaries", self._binaries, "--output", folder / "images"]
            for archive in subprocess.check_output([ROOT / "hack/images.sh", *images]).splitlines():
                subprocess.check_output([CLUSTER, "load", self._dir, archive])
            path = "/api/v1/namespaces/default/pods?watch=1"
            watch = subprocess.Popen(
                self._command("kubectl", "get", "--raw", path), stdout=subprocess.PIPE
            )
            stack.callback(watch.terminate)
            threading.Thread(target=self._record, args=[watch], daemon=True).start()
            self.push(stack.pop_all())
        return self

    def install(self, *values: str) -> None:
        """Keeps the values of earlier calls."""
        release = ["plimsoll", str(ROOT / "charts/plimsoll"), "--namespace=plimsoll"]
        options = ["--install", "--create-namespace", "--reuse-values", "--wait"]
        self._run("helm", "upgrade", *release, *options, *(f"--set={each}" for each in values))

    def kubectl(self, *args: str) -> bytes:
        return self._run("kubectl", *args)

    def plugin(self, *args: str) -> None:
        self._run(str(self._binaries / "kubectl-plimsoll"), *args)

    def apply(self, manifest: Json) -> None:
        self._run("kubectl", "apply", "-f-", stdin=manifest)

    def dry_run(self, manifest: Json) -> Json:
        """The object as admission leaves it."""
        return dict(
            json.loads(
                self._run("kubectl", "create", "--dry-run=server", "-ojson", "-f-", stdin=manifest)
            )
        )

    def pods(self) -> list[Json]:
        return list(json.loads(self.kubectl("get", "pods", "-ojson"))["items"])

    def _record(self, watch: subprocess.Popen[bytes]) -> None:
        for line in watch.stdout or ():
            self.events.append((time.time(), json.loads(line)["object"]))

    def _command(self, *argv: str) -> list[str | Path]:
        return [CLUSTER, "exec", self._dir, *argv]

    def _run(self, *argv: str, stdin: Json | None = None) -> bytes:
        return subprocess.check_output(self._command(*argv), input=json.dumps(stdin).encode())
