"""A stand-in for metrics-server, behind a real API server."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import urlsplit

from client import Json
from control_plane import ControlPlane, has_condition
from process import wait_for
from server import Handler, serve

METRICS = "metrics.k8s.io/v1beta1"
Usage = Callable[[Json, str], tuple[float, int]]
"""(pod, container name) -> (cores, bytes)."""
PodSource = Callable[[str], Iterable[Json]]
"""Namespace ("" for all) -> its pods. Called once per metrics request."""


def serve_metrics(plane: ControlPlane, usage: Usage, pods: PodSource) -> None:
    class Metrics(Handler):
        def do_GET(self) -> None:
            status, reply = _answer(urlsplit(self.path).path, usage, pods)
            self.reply(status, json.dumps(reply, separators=(",", ":")).encode())

    port = serve(plane.sandbox, Metrics)
    service = {"namespace": "kube-system", "name": "metrics-server"}
    plane.api.post(
        "/api/v1/namespaces/kube-system/services",
        {"metadata": service, "spec": {"type": "ExternalName", "externalName": "localhost"}},
    )
    spec = {
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "service": {**service, "port": port},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    path, name = "/apis/apiregistration.k8s.io/v1/apiservices", "v1beta1.metrics.k8s.io"
    plane.api.post(path, {"metadata": {"name": name}, "spec": spec})
    wait_for(name, lambda: has_condition(plane.api.get(f"{path}/{name}"), "Available"))
    wait_for(METRICS, lambda: plane.api.get(f"/apis/{METRICS}"))


def _answer(path: str, usage: Usage, pods: PodSource) -> tuple[int, Json]:
    if path == f"/apis/{METRICS}":
        kind = {"name": "pods", "namespaced": True, "kind": "PodMetrics", "verbs": ["list"]}
        head = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": METRICS}
        return 200, {**head, "resources": [{**kind, "singularName": ""}]}
    if match := re.fullmatch(rf"/apis/{METRICS}(?:/namespaces/([^/]+))?/pods", path):
        items = list(_pod_metrics(pods(match[1] or ""), usage))
        return 200, {
            "kind": "PodMetricsList",
            "apiVersion": METRICS,
            "metadata": {},
            "items": items,
        }
    head = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "NotFound"}
    return 404, {**head, "code": 404}


def _pod_metrics(pods: Iterable[Json], usage: Usage) -> Iterator[Json]:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    for pod in pods:
        meta = {key: pod["metadata"][key] for key in ("name", "namespace", "labels")}
        used = {c["name"]: usage(pod, c["name"]) for c in pod["spec"]["containers"]}
        containers = [
            {"name": name, "usage": {"cpu": f"{round(cores * 1e9)}n", "memory": str(size)}}
            for name, (cores, size) in used.items()
        ]
        meta["creationTimestamp"] = now
        yield {"metadata": meta, "timestamp": now, "window": "15s", "containers": containers}
