"""What a webhook costs under load from wrk, with every answer checked."""

import base64
import json
import subprocess
import uuid
from pathlib import Path

from client import HOST, Client, Json
from objects import resources
from process import Component, wait_for

CONNECTIONS = 8
SCRIPT = Path(__file__).with_name("load.lua")


def measure_webhook(process: Component, sibling: Json, folder: Path, seconds: int) -> Json:
    """Sends the creation of a pod like `sibling`, whose autoscaler recommends what that has."""
    review, body = admission_review(sibling), folder / "review.json"
    body.write_text(json.dumps(review, separators=(",", ":")))
    patch = wait_for(
        "a correct patch", lambda: verified_patch(process.webhook, review), 120, [process]
    )
    resting = process.memory_mib()

    def load(connections: int, seconds: int) -> Json:
        url = f"https://{HOST}:{process.webhook.port}/"
        wrk = ["wrk", f"-t{connections}", f"-c{connections}", f"-d{seconds}s", "--timeout=5s"]
        wrk += [f"-s{SCRIPT}", url, "--", str(body), patch]
        cpu = process.cpu_seconds()
        output = subprocess.check_output(wrk, timeout=seconds + 60)
        cpu = process.cpu_seconds() - cpu
        run = json.loads(output.splitlines()[-1])
        if run["bad"] or not run["requests"]:
            raise RuntimeError(f"failed or unpatched requests under load: {run}")
        return {
            "requests_per_s": run["requests"] / run["us"] * 1e6,
            "cpu_us_per_request": cpu / run["requests"] * 1e6,
            "p50_ms": run["p50"] / 1000,
            "p99_ms": run["p99"] / 1000,
            "max_ms": run["max"] / 1000,
        }

    load(CONNECTIONS, 1)  # warm up
    serial, parallel = load(1, seconds), load(CONNECTIONS, seconds)
    return {
        "rss_mib": resting,
        "peak_rss_mib": process.memory_mib("VmHWM"),
        **parallel,
        **{f"one_connection_{key}": value for key, value in serial.items()},
        "review_bytes": body.stat().st_size,
    }


def admission_review(pod: Json) -> Json:
    """The creation of a sibling of `pod` that requests half of what is recommended."""
    keep = ("generateName", "namespace", "labels", "annotations", "ownerReferences")
    meta = {key: pod["metadata"][key] for key in keep}
    meta["managedFields"] = [m for m in pod["metadata"]["managedFields"] if "subresource" not in m]
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    spec["containers"] = [
        {**c, "resources": {"requests": resources(c["name"], 0.5), "limits": resources(c["name"])}}
        for c in spec["containers"]
    ]
    kind = {"group": "", "version": "v1", "kind": "Pod"}
    resource = {"group": "", "version": "v1", "resource": "pods"}
    request = {
        "uid": str(uuid.uuid4()),
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "namespace": meta["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec, "status": {}},
        "dryRun": False,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def quantity(text: str) -> float:
    """The value of a Kubernetes quantity in one of the common notations."""
    number = text.rstrip("mkKMGi")
    units = {"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
    return round(float(number) * units[text[len(number) :]], 6)


def verified_patch(webhook: Client, review: Json) -> str | None:
    """The webhook's encoded patch, if applying it sets every request to its recommendation."""
    response = webhook.post("/", review)["response"]
    if not (response["allowed"] and response.get("patch")):
        return None
    pod = json.loads(json.dumps(review["request"]["object"]))
    for operation in json.loads(base64.b64decode(response["patch"])):
        *parents, leaf = operation["path"].split("/")[1:]
        if "resources" in (*parents, leaf):
            node = pod
            for key in parents:
                node = node[int(key) if isinstance(node, list) else key]
            node[leaf] = operation.get("value")
    right = all(
        quantity(c["resources"]["requests"][name]) == quantity(wanted)
        for c in pod["spec"]["containers"]
        for name, wanted in resources(c["name"]).items()
    )
    return str(response["patch"]) if right else None
