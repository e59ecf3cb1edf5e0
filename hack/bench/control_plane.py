"""A real etcd and kube-apiserver. With no kubelet or controllers, objects stay as written."""

import functools
import subprocess
from collections import Counter
from pathlib import Path

from client import HOST, Json, free_port
from process import wait_for
from sandbox import Sandbox

CRDS = Path(__file__).parents[2] / "charts/plimsoll/crds"


class ControlPlane:
    """Serves a sandbox's API, with the chart's CRDs."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.api = sandbox, sandbox.api
        (sandbox.dir / "tokens.csv").write_text(f"{sandbox.token},admin,1,system:masters\n")
        url, peer = (f"http://{HOST}:{free_port()}" for _ in range(2))
        self.etcd = sandbox.spawn(
            "etcd",
            f"--data-dir={sandbox.dir / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--quota-backend-bytes={8 << 30}",
            "--unsafe-no-fsync",
        )
        self.apiserver = sandbox.spawn(
            "kube-apiserver",
            f"--etcd-servers={url}",
            f"--bind-address={HOST}",
            f"--secure-port={self.api.port}",
            f"--advertise-address={HOST}",  # otherwise it looks for a default route
            "--endpoint-reconciler-type=none",  # Endpoints may not hold a loopback address
            f"--tls-cert-file={sandbox.certs.cert}",
            f"--tls-private-key-file={sandbox.certs.key}",
            f"--token-auth-file={sandbox.dir / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={sandbox.certs.key}",
            f"--service-account-signing-key-file={sandbox.certs.key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=ServiceAccount",  # nobody creates the default accounts
            "--feature-gates=APIServerIdentity=false",  # its lease would show up in write counts
        )
        for path in ("/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"):
            probe = functools.partial(self.api.raw, "GET", path)
            wait_for(path, probe, 120, [self.etcd, self.apiserver])
        self._install_crds()

    def _install_crds(self) -> None:
        apply = ["kubectl", "apply", "--server-side", "--validate=false", "-f", str(CRDS)]
        subprocess.run(apply, env=self.sandbox.env, stdout=subprocess.DEVNULL, check=True)

        def established() -> bool:
            crds = self.api.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
            return all(has_condition(crd, "Established") for crd in crds["items"])

        wait_for("the CRDs", established)

    def writes(self) -> Counter[str]:
        """Write requests so far, by resource, as the API server counts them."""
        counts: Counter[str] = Counter()
        for labels, value in self.api.samples("apiserver_request_total"):
            if labels["verb"] in ("POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"):
                counts[f"{labels['resource']}/{labels['subresource']}".rstrip("/")] += int(value)
        return counts


def has_condition(obj: Json, kind: str) -> bool:
    conditions = obj.get("status", {}).get("conditions") or []
    return any(c["type"] == kind and c["status"] == "True" for c in conditions)
