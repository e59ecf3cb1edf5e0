"""How long users wait in an incident, on a real node with Plimsoll installed by Helm."""

import json
import statistics
import time
from datetime import datetime
from pathlib import Path

from client import Json
from process import wait_for
from real_node import RealNode, node_obstacle
from report import log, table

TRIALS, PATIENCE = 5, 300
SUBMITTED = {"requests": {"memory": "200Mi"}, "limits": {"memory": "800Mi"}}
FLEET_PODS, CHANGES_A_SECOND = 50, 4
SERVE = "exec httpd -f -p 8080"
START_WITH_600_MIB = f"sleep 2; dd if=/dev/zero of=/dev/null bs=600M count=1 && {SERVE}"
ROWS = {
    "first_ready_s": "from a failed start to a ready pod",
    "all_ready_s": "from a failed start to the end of the rollout",
    "last_change_s": "from `pause` to the last change of a running pod",
    "unsized_s": "from `pause` to a new pod that keeps its template's size",
}


def run(binaries: Path) -> Json:
    """The seconds of each trial, by row."""
    if obstacle := node_obstacle():
        log(f"left out the times of an incident, which need a real node: {obstacle}")
        return {}
    with RealNode(binaries) as node:
        # Only learning is sped up. The updater has its defaults.
        flags = "--recommender-interval=2s,--confidence-interval-memory=5s"
        node.install("recommender.kubeletAccess=true", f"recommender.extraArgs={{{flags}}}")
        names = [f"catalog-{trial}" for trial in range(TRIALS)]
        for name in names:
            _deploy(node, name, 2, START_WITH_600_MIB)
        for name in names:
            _autoscale(node, name)
        wait_for("the shrink", lambda: not any(map(_is_submitted, node.pods())), PATIENCE)
        trials = [_fail_a_start(node, name) for name in names]

        node.kubectl("delete", "deployments,vpa", "--all", "--cascade=foreground")
        flags = f"--updater-interval=10s,--eviction-rate-limit={CHANGES_A_SECOND}"
        node.install(f"updater.extraArgs={{{flags}}}")
        _deploy(node, "web", FLEET_PODS, SERVE)
        _autoscale(node, "web")
        trials += [_pause(node) for _ in range(TRIALS)]
    return {key: [trial[key] for trial in trials if key in trial] for key in ROWS}


def tables(figures: Json) -> str:
    rows: list[list[str | float]] = [
        [ROWS[key], statistics.median(times), max(times)] for key, times in figures.items()
    ]
    return table(f"Seconds in an incident, of {TRIALS} trials", ["", "median", "longest"], rows)


def _deploy(node: RealNode, name: str, replicas: int, script: str) -> None:
    container = {
        "name": "app",
        "image": "local/busybox:1",
        "command": ["sh", "-c", script],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2},
        "resources": SUBMITTED,
    }
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    node.apply(
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
    )
    node.kubectl("rollout", "status", f"deployment/{name}", f"--timeout={PATIENCE}s")


def _autoscale(node: RealNode, name: str) -> None:
    """`maxAllowed` keeps a sample that caught a start from preventing the failure."""
    policy = {
        "containerName": "*",
        "controlledResources": ["memory"],
        "maxAllowed": {"memory": "100Mi"},
    }
    spec = {
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "updatePolicy": {"updateMode": "InPlaceOrRecreate"},
        "resourcePolicy": {"containerPolicies": [policy]},
    }
    kind = {"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler"}
    node.apply(kind | {"metadata": {"name": name}, "spec": spec})


def _fail_a_start(node: RealNode, name: str) -> Json:
    old = {pod["metadata"]["uid"] for pod in node.pods()}
    node.kubectl("rollout", "restart", f"deployment/{name}")
    began = len(node.events)

    def first_ready() -> float | None:
        new = (it for it in node.events[began:] if it[1]["metadata"]["uid"] not in old)
        return next((seen for seen, pod in new if _status(pod).get("ready")), None)

    ready = wait_for(f"a working pod of {name}", first_ready, PATIENCE)
    node.kubectl("rollout", "status", f"deployment/{name}", f"--timeout={PATIENCE}s")
    done = time.time()
    ends = (
        _status(pod).get(key, {}).get("terminated")
        for _, pod in node.events[began:]
        for key in ("state", "lastState")
    )
    # Cut to whole seconds, which can only lengthen the times.
    failed = min(
        datetime.fromisoformat(it["finishedAt"]).timestamp()
        for it in ends
        if it and it["reason"] == "OOMKilled"
    )
    times = {"first_ready_s": ready - failed, "all_ready_s": done - failed}
    log(json.dumps(times))
    return times


def _pause(node: RealNode) -> Json:
    """Pauses while the updater is working through the pods."""
    before = len(_shrunk(node))
    wait_for("changes", lambda: len(_shrunk(node)) >= before + 2, PATIENCE)
    began = time.time()
    node.plugin("pause", "-A")
    pod = next(iter(node.pods()))
    wait_for("admission to stop", lambda: _is_submitted(node.dry_run(_sibling_of(pod))))
    unsized = time.time()
    time.sleep(15)
    shrunk = _shrunk(node)
    if len(shrunk) == FLEET_PODS:
        raise RuntimeError("the updater had no work left to stop")
    node.plugin("resume", "-A")
    times = {"last_change_s": max(0.0, max(shrunk.values()) - began), "unsized_s": unsized - began}
    log(json.dumps(times))
    return times


def _shrunk(node: RealNode) -> dict[str, float]:
    """When each of the fleet's pods was first seen below its submitted size."""
    times: dict[str, float] = {}
    for seen, pod in node.events:
        if pod["metadata"]["labels"]["app"] == "web" and not _is_submitted(pod):
            times.setdefault(pod["metadata"]["uid"], seen)
    return times


def _sibling_of(pod: Json) -> Json:
    container = {"name": "app", "image": "local/busybox:1", "resources": SUBMITTED}
    metadata = {key: pod["metadata"][key] for key in ("generateName", "labels", "ownerReferences")}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [container]},
    }


def _is_submitted(pod: Json) -> bool:
    return bool(pod["spec"]["containers"][0]["resources"] == SUBMITTED)


def _status(pod: Json) -> Json:
    return dict(pod["status"].get("containerStatuses", [{}])[0])
