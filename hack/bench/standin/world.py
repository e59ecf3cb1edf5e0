"""A cluster's worth of copies of the specimens, their usage, and what happens to them."""

import json
import random
import time
from collections.abc import Callable
from functools import partial

import history
from client import Json
from metrics_api import METRICS
from objects import (
    DAY,
    NAMESPACES,
    PODS_PER_NODE,
    PODS_PER_VPA,
    REQUESTS,
    app_name,
    digest,
    namespace_of,
    timestamp,
)
from standin.specimens import JOB, NODE
from standin.store import Key, Store
from standin.template import Template

_RUNNING = {"status.phase": "Running"}
_FAILING_EVERY = 5


def _uid(kind: int, number: int, revision: int = 0) -> str:
    return f"{number:08x}-{kind:04x}-4000-8000-{revision:012x}"


def _hash(index: int, revision: int) -> str:
    return f"{index:05x}{revision:05x}"


def _pod_key(index: int, revision: int, replica: int) -> Key:
    return namespace_of(index), f"{app_name(index)}-{_hash(index, revision)}-{replica:05}"


class World:
    """Deployments with their ReplicaSets, pods, nodes, VPAs and a week of checkpoints."""

    def __init__(self, specimens: dict[str, Json], pods: int) -> None:
        self.store, self.size = Store(), pods // PODS_PER_VPA
        self.on_pass: Callable[[], None] | None = None
        self._specimens, self._noise, self._began = specimens, random.Random(0), time.time()
        self._revisions = [0] * self.size
        self._nodes = -(-pods // PODS_PER_NODE)
        self._templates = {name: self._template(each) for name, each in specimens.items()}
        for number in range(self._nodes):
            node = f"node-{number:04}"
            self._put("nodes", ("", node), self._templates["node"], node=node, uid=_uid(0, number))
        for index in range(self.size):
            self._put_deployment(index)
            self._put_replica_set(index, 0, "replicaset")
            for replica in range(PODS_PER_VPA):
                self._put_pod(index, 0, replica)

    def _template(self, specimen: Json) -> Template:
        pod = self._specimens["pod"]
        blanks = {
            "app": app_name(0),
            "namespace": namespace_of(0),
            "hash": digest(app_name(0))[:10],
            "node": NODE,
            "job": JOB,
            "owner": next((o["uid"] for o in specimen["metadata"].get("ownerReferences", ())), ""),
            "uid": specimen["metadata"]["uid"],
        }
        if specimen is pod:
            # Creation is put at the start, so that one blank stands for both.
            since = pod["status"]["startTime"]
            specimen = pod | {"metadata": pod["metadata"] | {"creationTimestamp": since}}
            blanks |= {"name": pod["metadata"]["name"], "since": since}
        return Template(specimen, **{name: text for name, text in blanks.items() if text})

    def _put(
        self,
        plural: str,
        key: Key,
        template: Template,
        fields: dict[str, str] | None = None,
        **values: object,
    ) -> None:
        def render(version: int) -> str:
            return template.fill(version=version, namespace=key[0], name=key[1], **values)

        self.store.put(plural, key, render, fields or {})

    def _put_deployment(self, index: int) -> None:
        app, revision = app_name(index), self._revisions[index]
        self._put(
            "deployments",
            (namespace_of(index), app),
            self._templates["deployment"],
            app=app,
            hash=_hash(index, revision),
            uid=_uid(1, index),
        )

    def _put_replica_set(self, index: int, revision: int, specimen: str) -> None:
        app, hashed = app_name(index), _hash(index, revision)
        fields = {"status.replicas": str(self._specimens[specimen]["status"]["replicas"])}
        self._put(
            "replicasets",
            (namespace_of(index), f"{app}-{hashed}"),
            self._templates[specimen],
            fields,
            app=app,
            hash=hashed,
            uid=_uid(2, index, revision),
            owner=_uid(1, index),
        )

    def _put_pod(self, index: int, revision: int, replica: int) -> None:
        age = 0 if revision else self._noise.uniform(0, history.DAYS * DAY)
        render = partial(self._render_pod, index, revision, replica, self._began - age)
        self.store.put("pods", _pod_key(index, revision, replica), render, _RUNNING)

    def _render_pod(
        self, index: int, revision: int, replica: int, since: float, version: int
    ) -> str:
        number, (namespace, name) = (
            index * PODS_PER_VPA + replica,
            _pod_key(index, revision, replica),
        )
        return self._templates["pod"].fill(
            version=version,
            namespace=namespace,
            name=name,
            app=app_name(index),
            hash=_hash(index, revision),
            node=f"node-{number % self._nodes:04}",
            uid=_uid(3, number, revision),
            owner=_uid(2, index, revision),
            since=timestamp(since),
        )

    def example_pod(self) -> Json:
        pod: Json = json.loads(self._render_pod(0, self._revisions[0], 0, self._began, 1))
        return pod

    def add_history(self) -> None:
        """Autoscalers as a recommender finds them after a week."""
        autoscaler, checkpoint = self._specimens["autoscaler"], self._specimens["checkpoint"]
        for profile in range(min(history.PROFILES, self.size)):
            alike = range(profile, self.size, history.PROFILES)
            status = history.autoscaler_status(profile)
            self._put_autoscalers(alike, self._template(autoscaler | {"status": status}))
            for kind, container in enumerate(REQUESTS, start=8):
                saved = history.checkpoint(app_name(0), profile, container)
                saved["metadata"] = checkpoint["metadata"] | saved["metadata"]
                template = self._template(saved)
                for index in alike:
                    key = (namespace_of(index), f"{app_name(index)}-{container}")
                    self._put(
                        "verticalpodautoscalercheckpoints",
                        key,
                        template,
                        app=app_name(index),
                        uid=_uid(kind, index),
                    )

    def recommend_current_requests(self) -> None:
        """Autoscalers that have every pod in range."""
        self._put_autoscalers(range(self.size), self._templates["autoscaler"])

    def _put_autoscalers(self, indexes: range, template: Template) -> None:
        for index in indexes:
            key = (namespace_of(index), app_name(index))
            self._put("verticalpodautoscalers", key, template, app=key[1], uid=_uid(4, index))

    def pod_metrics(self, namespace: str) -> str:
        if self.on_pass and namespace in ("", NAMESPACES[0]):
            self.on_pass()
        now, items = timestamp(time.time()), []
        for index, revision in enumerate(self._revisions):
            if namespace not in ("", namespace_of(index)):
                continue
            labels = f'"app":"{app_name(index)}","pod-template-hash":"{_hash(index, revision)}"'
            rest = (
                f'"namespace":"{namespace_of(index)}","creationTimestamp":"{now}",'
                f'"labels":{{{labels},"tier":"backend"}}}},"timestamp":"{now}","window":"15s"'
            )
            for replica in range(PODS_PER_VPA):
                used = ",".join([self._container_metrics(index, each) for each in REQUESTS])
                name = _pod_key(index, revision, replica)[1]
                items.append(f'{{"metadata":{{"name":"{name}",{rest},"containers":[{used}]}}')
        head = f'"kind":"PodMetricsList","apiVersion":"{METRICS}","metadata":{{}}'
        return f'{{{head},"items":[{",".join(items)}]}}'

    def _container_metrics(self, index: int, name: str) -> str:
        cores, size = history.habit(index, name).sample(self._noise)
        return (
            f'{{"name":"{name}","usage":{{"cpu":"{int(cores * 1e9)}n","memory":"{size >> 10}Ki"}}}}'
        )

    def roll_out(self, count: int) -> None:
        """Deployments in turn replace their pods one by one, and keep the emptied ReplicaSet."""
        for index in (number % self.size for number in range(count)):
            old = self._revisions[index]
            self._revisions[index] = old + 1
            self._put_deployment(index)
            self._put_replica_set(index, old + 1, "replicaset")
            for replica in range(PODS_PER_VPA):
                self._put_pod(index, old + 1, replica)
                self.store.delete("pods", _pod_key(index, old, replica))
            self._put_replica_set(index, old, "old replicaset")

    def add_old_replica_sets(self, count: int) -> None:
        for number in range(count):
            # Revisions count down from the top, where no rollout gets to.
            older, index = divmod(number, self.size)
            self._put_replica_set(index, 0xFFFFF - older, "old replicaset")

    def run_jobs(self, count: int) -> None:
        """Each namespace's CronJob makes Jobs, whose one pod runs and ends. All of them stay."""
        for number, namespace in enumerate(NAMESPACES):
            self._put(
                "cronjobs", (namespace, "report"), self._templates["cronjob"], uid=_uid(5, number)
            )
        for number in range(count):
            turn, cron = divmod(number, len(NAMESPACES))
            namespace, job, uid = NAMESPACES[cron], f"report-{number:06}", _uid(6, number)
            for phase in ("Running", "Succeeded" if turn % _FAILING_EVERY else "Failed"):
                done = {"status.successful": str(int(phase == "Succeeded"))}
                self._put(
                    "jobs",
                    (namespace, job),
                    self._templates[f"{phase} job"],
                    done,
                    job=job,
                    uid=uid,
                    owner=_uid(5, cron),
                )
                self._put(
                    "pods",
                    (namespace, f"{job}-x"),
                    self._templates[f"{phase} job pod"],
                    {"status.phase": phase},
                    job=job,
                    uid=_uid(7, number),
                    owner=uid,
                    node=f"node-{number % self._nodes:04}",
                )
