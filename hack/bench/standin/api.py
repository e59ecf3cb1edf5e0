"""The Kubernetes API over a store: paged lists, watches and writes, without any validation."""

import json
import re
import select
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from client import Json
from sandbox import Sandbox
from server import Handler, serve
from standin.patches import merged, patched
from standin.store import Change, Entry, Key, Store
from standin.template import fixed

_PATH = re.compile(
    r"/(?:api|apis/([^/]+))/v\w+(?:/namespaces/([^/]+))?/(\w+)(?:/([^/]+))?(?:/(\w+))?"
)
_EVENTS_PER_CHUNK = 200
_WATCH_POLL_SECONDS = 0.05
Selector = Callable[[Key, Entry], bool]


class Target(NamedTuple):
    group: str
    namespace: str
    plural: str
    name: str
    subresource: str


class Api:
    """Serves a sandbox's API. `pod_metrics` gives the PodMetricsList of a namespace, or of all."""

    def __init__(self, sandbox: Sandbox, store: Store, pod_metrics: Callable[[str], str]) -> None:
        self.store, self.pod_metrics = store, pod_metrics
        self.pages: dict[str, tuple[int, list[Entry], int]] = {}
        self.written: Counter[str] = Counter()
        self.faults: list[str] = []
        serve(sandbox, type("Bound", (_Requests,), {"api": self}), sandbox.api.port)

    def writes(self) -> Counter[str]:
        with self.store.lock:
            return self.written.copy()

    def check(self) -> None:
        """A request that only a real API server could answer makes the figures worthless."""
        if self.faults:
            raise RuntimeError(f"the stand-in could not answer {self.faults[0]}")


class _Requests(Handler):
    api: Api

    def _route(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if url.path == "/apis/metrics.k8s.io":
                return self.reply(200, b'{"kind":"APIGroup","name":"metrics.k8s.io"}')
            match, query = _PATH.fullmatch(url.path), dict(parse_qsl(url.query))
            if not match:
                raise NotImplementedError("discovery")
            target = Target(*match.groups(""))
            narrowed = "labelSelector" in query or ";as=" in self.headers.get("Accept", "")
            if narrowed and self.api.store.collections[target.plural].entries:
                raise NotImplementedError("label selectors and partial objects")
            if target.subresource not in ("", "status"):
                raise NotImplementedError("that subresource")
            if self.command != "GET":
                with self.api.store.lock:
                    status, text = self._write(target, json.loads(body or "{}"))
            elif target.group == "metrics.k8s.io" and not target.name:
                status, text = 200, self.api.pod_metrics(target.namespace)
            elif target.name:
                entry = self.api.store.get(target.plural, (target.namespace, target.name))
                status, text = (200, entry.render(entry.version)) if entry else _failure(404)
            elif query.get("watch") in ("true", "1"):
                return self._watch(target, query)
            else:
                status, text = 200, self._list(target, query)
        except (NotImplementedError, LookupError, TypeError) as error:
            self.api.faults.append(f"{self.command} {self.path}: {error!r}")
            status, text = _failure(501)
        return self.reply(status, text.encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _route

    def _matching(self, target: Target, query: dict[str, str]) -> tuple[int, list[Entry]]:
        version, entries = self.api.store.snapshot(target.plural)
        selects = _selector(target, query)
        return version, [entry for key, entry in entries if selects(key, entry)]

    def _list(self, target: Target, query: dict[str, str]) -> str:
        if token := query.get("continue"):
            version, entries, start = self.api.pages.pop(token)
        else:
            (version, entries), start = self._matching(target, query), 0
        end = start + int(query.get("limit", 0) or len(entries))
        metadata = {"resourceVersion": str(version)}
        if end < len(entries):
            metadata["continue"] = uuid.uuid4().hex
            self.api.pages[metadata["continue"]] = version, entries, end
        items = ",".join([entry.render(entry.version) for entry in entries[start:end]])
        head = f'"kind":"List","apiVersion":"v1","metadata":{json.dumps(metadata)}'
        return f'{{{head},"items":[{items}]}}'

    def _watch(self, target: Target, query: dict[str, str]) -> None:
        if "sendInitialEvents" in query or query.get("resourceVersion", "0") == "0":
            raise NotImplementedError("a watch that follows no list")
        store, selects = self.api.store, _selector(target, query)
        deadline = time.monotonic() + int(query.get("timeoutSeconds", 1800))
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.flush()
        with store.watch(target.plural, int(query["resourceVersion"])) as watch:
            while time.monotonic() < deadline:
                if watch.since < store.oldest_version:
                    self._send_chunk(f'{{"type":"ERROR","object":{_failure(410)[1]}}}\n')
                    break
                changes = watch.collection.changes[watch.sent : watch.sent + _EVENTS_PER_CHUNK]
                if events := "".join([_event(change, selects) for change in changes]):
                    self._send_chunk(events)
                watch.sent += len(changes)
                # A client says nothing during a watch, so anything to read is its leaving.
                if not changes and select.select([self.connection], [], [], _WATCH_POLL_SECONDS)[0]:
                    self.close_connection = True
                    return
        self._send_chunk("")

    def _send_chunk(self, text: str) -> None:
        data = text.encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.flush()

    def _write(self, target: Target, body: Json | list[Json]) -> tuple[int, str]:
        store = self.api.store
        self.api.written[f"{target.plural}/{target.subresource}".rstrip("/")] += 1
        key = (target.namespace, target.name)
        if self.command == "POST" and isinstance(body, dict):
            metadata = body["metadata"] | {"uid": str(uuid.uuid4()), "namespace": target.namespace}
            name = metadata.setdefault("name", metadata.get("generateName", "") + metadata["uid"])
            if store.get(target.plural, key := (target.namespace, name)):
                return _failure(409, "AlreadyExists")
            entry = store.put(target.plural, key, fixed(body | {"metadata": metadata}))
            return 201, entry.render(entry.version)
        if not (stored := store.get(target.plural, key)):
            return _failure(404)
        text = stored.render(stored.version)
        if self.command == "DELETE":
            store.delete(target.plural, key)
            return 200, text
        if isinstance(body, list):
            body = patched(json.loads(text), body)
        elif self.command == "PATCH":
            body = merged(json.loads(text), body)
        assert isinstance(body, dict)
        if body["metadata"].get("resourceVersion") not in (None, str(stored.version)):
            return _failure(409)
        entry = store.put(target.plural, key, fixed(body), stored.fields)
        return 200, entry.render(entry.version)


def _selector(target: Target, query: dict[str, str]) -> Selector:
    terms = re.findall(r"([\w.]+)(!?)==?([^,]*)", query.get("fieldSelector", ""))

    def selects(key: Key, entry: Entry) -> bool:
        return target.namespace in ("", key[0]) and all(
            ((key[1] if name == "metadata.name" else entry.fields[name]) == value) != bool(negated)
            for name, negated, value in terms
        )

    return selects


def _event(change: Change, selects: Selector) -> str:
    """An object that starts or stops matching a selector is added or deleted, for that watch."""
    version, key, before, after = change
    was_shown = before is not None and selects(key, before)
    if after and selects(key, after):
        kind, shown = "MODIFIED" if was_shown else "ADDED", after
    elif before and was_shown:
        kind, shown = "DELETED", before
    else:
        return ""
    return f'{{"type":"{kind}","object":{shown.render(version)}}}\n'


def _failure(code: int, reason: str = "") -> tuple[int, str]:
    reason = reason or {404: "NotFound", 409: "Conflict", 410: "Expired", 501: "Unknown"}[code]
    head = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    return code, json.dumps({**head, "message": reason, "reason": reason, "code": code})
