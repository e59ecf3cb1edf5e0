"""A JSON client for servers on loopback."""

import http.client
import json
import re
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HOST = "127.0.0.1"


def free_port() -> int:
    """A loopback port that nothing uses right now."""
    with socket.socket() as sock:
        sock.bind((HOST, 0))
        return int(sock.getsockname()[1])


class ApiError(OSError):
    """An HTTP status other than 2xx."""

    def __init__(self, request: str, status: int, body: bytes) -> None:
        super().__init__(f"{request}: {status} {body[:500].decode(errors='replace')}")
        self.status = status


class Client:
    """JSON over loopback HTTPS (plain HTTP without a CA), one kept-alive connection per thread."""

    def __init__(self, port: int, ca: Path | None = None, token: str = "") -> None:
        self.port = port
        self._tls = ssl.create_default_context(cafile=ca) if ca else None
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._local = threading.local()

    def _connect(self, timeout: float = 300) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(HOST, self.port, timeout=timeout, context=self._tls)
        return http.client.HTTPConnection(HOST, self.port, timeout=timeout)

    def raw(self, method: str, path: str, body: Any = None, kind: str = "json") -> bytes:
        """Send `body` as JSON with content type application/KIND; return the reply's bytes."""
        if not hasattr(self._local, "conn"):
            self._local.conn = self._connect()
        conn: http.client.HTTPConnection = self._local.conn
        data = None if body is None else json.dumps(body).encode()
        headers = {**self._headers, "Content-Type": f"application/{kind}"}
        reused = conn.sock is not None
        try:
            conn.request(method, path, data, headers)
            response = conn.getresponse()
            reply = response.read()
        except (OSError, http.client.HTTPException) as error:
            conn.close()
            if reused and isinstance(error, (ConnectionError, ssl.SSLEOFError)):
                return self.raw(method, path, body, kind)  # the server closed an idle connection
            raise
        if not 200 <= response.status < 300:
            raise ApiError(f"{method} {path}", response.status, reply)
        return reply

    def get(self, path: str) -> Any:
        return json.loads(self.raw("GET", path))

    def post(self, path: str, body: Json) -> Any:
        return json.loads(self.raw("POST", path, body))

    def patch(self, path: str, body: Json) -> Any:
        """Apply a JSON merge patch."""
        return json.loads(self.raw("PATCH", path, body, "merge-patch+json"))

    def delete(self, path: str) -> None:
        """Delete an object or a collection; it need not exist."""
        try:
            self.raw("DELETE", path)
        except ApiError as error:
            if error.status != 404:
                raise

    def watch(self, path: str, timeout: int) -> Iterator[Json]:
        """Yield a collection's watch events, existing objects first, for `timeout` seconds."""
        query = f"{'&' if '?' in path else '?'}watch=1&timeoutSeconds={timeout}"
        with closing(self._connect(timeout + 30)) as conn:
            conn.request("GET", path + query, headers=self._headers)
            response = conn.getresponse()
            if response.status != 200:
                raise ApiError(f"WATCH {path}", response.status, response.read())
            yield from map(json.loads, response)

    def samples(self, name: str) -> list[tuple[dict[str, str], float]]:
        """The (labels, value) pairs of one Prometheus series at /metrics."""
        text = self.raw("GET", "/metrics").decode()
        rows = re.findall(rf"^{name}(?:\{{(.*)\}})? (\S+)$", text, re.MULTILINE)
        return [(dict(re.findall(r'(\w+)="([^"]*)"', k)), float(v)) for k, v in rows]
