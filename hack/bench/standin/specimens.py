"""One object of each kind as a real API server stores it, with defaults and managed fields."""

import time

import history
from client import Client, Json
from control_plane import ControlPlane
from fleet import Fleet
from objects import (
    PODS_PER_VPA,
    VPA_API,
    app_name,
    current_requests,
    digest,
    namespace_of,
    owned_by,
    pod_template,
    running_status,
    timestamp,
)
from sandbox import Sandbox

JOB, NODE = "report-000000", "node-0000"


def collect() -> dict[str, Json]:
    with Sandbox() as sandbox:
        fleet = Fleet(ControlPlane(sandbox), 1)
        api, app, scope = fleet.api, app_name(0), f"namespaces/{namespace_of(0)}"
        status = history.autoscaler_status(0) | {"recommendation": current_requests()}
        replica_set = api.get(f"/apis/apps/v1/{scope}/replicasets")["items"][0]["metadata"]["name"]
        sets = f"/apis/apps/v1/{scope}/replicasets/{replica_set}"
        counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), PODS_PER_VPA)
        counted = {"status": counts | {"observedGeneration": 1}}
        specimens = {
            "pod": fleet.example,
            "deployment": api.patch(
                f"/apis/apps/v1/{scope}/deployments/{app}/status",
                {"status": counted["status"] | {"updatedReplicas": counts["replicas"]}},
            ),
            "replicaset": api.patch(f"{sets}/status", counted),
            "autoscaler": api.patch(f"{fleet.vpas[0]}/status", {"status": status}),
            "checkpoint": api.post(
                f"{VPA_API}/{scope}/verticalpodautoscalercheckpoints",
                history.checkpoint(app, 0, "app"),
            ),
            "node": api.post("/api/v1/nodes", _node()),
        }
        api.patch(sets, {"spec": {"replicas": 0}})
        emptied = {"status": dict.fromkeys(counts, 0) | {"observedGeneration": 2}}
        specimens["old replicaset"] = api.patch(f"{sets}/status", emptied)
        return specimens | _batch(api, scope)


def _node() -> Json:
    room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    images = [
        {"names": [f"registry.example.invalid/image-{n}@sha256:{digest(str(n))}"], "sizeBytes": n}
        for n in range(30)
    ]
    ready = [{"type": "Ready", "status": "True"}]
    return {
        "metadata": {"name": NODE, "labels": {"kubernetes.io/hostname": NODE}},
        "status": {"capacity": room, "allocatable": room, "conditions": ready, "images": images},
    }


def _batch(api: Client, scope: str) -> dict[str, Json]:
    """A CronJob, and its Job and that one's pod in each phase."""
    template = pod_template("report")
    template["spec"]["restartPolicy"] = "Never"
    batch, pods, spec = f"/apis/batch/v1/{scope}", f"/api/v1/{scope}/pods", {"template": template}
    schedule = {"schedule": "* * * * *", "jobTemplate": {"spec": spec}}
    cron = api.post(f"{batch}/cronjobs", {"metadata": {"name": "report"}, "spec": schedule})
    job = api.post(f"{batch}/jobs", {"metadata": {"name": JOB, **owned_by(cron)}, "spec": spec})
    metadata = {**job["spec"]["template"]["metadata"], "name": f"{JOB}-x", **owned_by(job)}
    pod = api.post(pods, {"metadata": metadata, "spec": template["spec"] | {"nodeName": NODE}})
    pod = api.patch(f"{pods}/{JOB}-x/status", {"status": running_status(pod, 0)})
    found = {"cronjob": cron, "Running job": job, "Running job pod": pod}
    now = timestamp(time.time())
    for phase, outcome, code in (("Succeeded", "Complete", 0), ("Failed", "Failed", 1)):
        condition = {"type": outcome, "status": "True", "lastTransitionTime": now}
        counted = {"startTime": now, "conditions": [condition], phase.lower(): 1}
        found[f"{phase} job"] = job | {"status": counted}
        ended = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": now}
        over = {"ready": False, "started": False, "state": {"terminated": ended}}
        containers = [each | over for each in pod["status"]["containerStatuses"]]
        status = pod["status"] | {"phase": phase, "containerStatuses": containers}
        found[f"{phase} job pod"] = pod | {"status": status}
    return found
