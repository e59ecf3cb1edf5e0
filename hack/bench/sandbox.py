"""A private network and a temporary folder with credentials, in which components run."""

import ctypes
import fcntl
import json
import os
import secrets
import socket
import struct
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from binaries import ROLES
from client import HOST, Client, free_port
from process import Component, Process

_UNTHROTTLED = ("--kube-api-qps=10000", "--kube-api-burst=10000", "--v=0")


def isolate() -> None:
    """Move, for good, into a network with only loopback: a webhook may bind every interface.

    As `unshare --net --map-current-user` and `ip link set lo up`. Call it before any thread starts.
    """
    new_net, new_user, set_flags, up = 0x40000000, 0x10000000, 0x8914, 1
    uid, gid = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(new_net | (new_user if uid else 0)):
        raise OSError(ctypes.get_errno(), "cannot create a network namespace")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as sock:
        fcntl.ioctl(sock, set_flags, struct.pack("16sH22x", b"lo", up))


@dataclass(frozen=True)
class Certs:
    """PEM files: a CA, and a certificate and key for 127.0.0.1 and localhost."""

    ca: Path
    cert: Path
    key: Path


def make_certs(directory: Path) -> Certs:
    """Write a new CA and serving certificate into a directory."""
    directory.mkdir(parents=True, exist_ok=True)
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 30"
    for command in (
        f"{new} -subj /CN=lab-ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
        f"{new} -subj /CN=localhost -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key"
        f" -addext subjectAltName=IP:{HOST},DNS:localhost -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return Certs(directory / "ca.crt", directory / "tls.crt", directory / "tls.key")


class Sandbox(ExitStack):
    """Everything ends with its with block. The caller serves the API on `api.port`."""

    def __init__(self) -> None:
        super().__init__()
        self.dir = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="plimsoll-bench.")))
        self.certs = make_certs(self.dir / "pki")
        self.token = secrets.token_hex(16)
        self.api = Client(free_port(), self.certs.ca, self.token)
        self.kubeconfig = self._write_kubeconfig()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.dir),
            "KUBECONFIG": str(self.kubeconfig),
        }

    def _write_kubeconfig(self) -> Path:
        server = {
            "server": f"https://{HOST}:{self.api.port}",
            "certificate-authority": str(self.certs.ca),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": server}],
            "users": [{"name": "lab", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        path = self.dir / "kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def spawn(self, program: Path | str, *args: str) -> Process:
        """Run any other program until teardown."""
        process = Process([program, *args], self._log(program), self.env)
        self.callback(process.stop, grace=0)
        return process

    def start(self, binary: Path, *flags: str) -> Component:
        """Start a VPA binary without waiting for it."""
        options = {"--kubeconfig": str(self.kubeconfig), "--address": f"{HOST}:{free_port()}"}
        is_webhook = binary.match(ROLES["admission"])
        if is_webhook:
            port = str(free_port())
            options |= {
                "--register-by-url": "true",
                "--webhook-address": f"https://{HOST}",
                "--webhook-port": port,
                "--port": port,
                "--tls-cert-file": str(self.certs.cert),
                "--tls-private-key": str(self.certs.key),
                "--client-ca-file": str(self.certs.ca),
            }
        argv = [str(binary), *(f"{k}={v}" for k, v in options.items()), *_UNTHROTTLED, *flags]
        environment = {**self.env, "NAMESPACE": "kube-system"}
        component = self.enter_context(Component(argv, self._log(binary), environment))
        component.http = Client(int(options["--address"].rpartition(":")[2]))
        if is_webhook:
            component.webhook = Client(int(options["--port"]), Path(options["--client-ca-file"]))
        return component

    def _log(self, program: Path | str) -> Path:
        return self.dir / f"{Path(program).name}-{secrets.token_hex(3)}.log"
