"""JSON over kept-alive HTTP connections."""

import contextlib
import errno
import json
import sys
import time
from collections import deque
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any, NoReturn
from urllib.parse import quote, urlsplit

from .._errors import EngineError, Refused, Unanswered
from .connection import Connection, Hung, Lean, Standard

_MAX_BODY = 72 << 20
_UNBLOCKING_BODY = 32 << 10  # fits a socket's buffer
_MAX_IDLE = 64  # macOS gives a process 256 descriptors in all
_IDLE_SECONDS = 50  # under the idle limit of the server and of most load balancers
_CHECK_SECONDS = 5

_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def utf8(text: str) -> bytes:
    """The bytes that the engine sees, and that its spans count."""
    return text.encode("utf-8", "surrogatepass")


def encode(value: object) -> bytes:
    return utf8(_encoder.encode(value))


def segment(name: str) -> str:
    """Any id as one segment of a path. Dots are escaped so that ".." is a name too."""
    return quote(utf8(name), safe="").replace(".", "%2E")


def task_route(thread_id: str) -> str:
    return f"/v1/tasks/{segment(thread_id)}"


class Disconnected(EngineError):
    """The connection failed. `sent` says whether the server may have acted on the request."""

    sent = True


class Client:
    """One server's connections, for any number of threads."""

    def __init__(self, url: str, token: str, *, private: bool = False) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError(
                "TOLLHOUSE_URL is not a plain HTTP address: give one such as "
                "http://127.0.0.1:8717, with the secret in TOLLHOUSE_TOKEN"
            )
        if not (token.isascii() and token.isprintable()):
            raise ValueError("TOLLHOUSE_TOKEN cannot go in a header: use printable ASCII only")
        self.url = url
        self._private, self._closed = private, False
        self._tls = parts.scheme == "https"
        self._host, self._port = parts.hostname, parts.port or (443 if self._tls else 80)
        self._prefix = parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/json", "Tollhouse-Token": token}
        self._next_check, self._was_alive = 0.0, True
        self._idle: deque[tuple[Connection, float]] = deque()

    def request(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str], timeout: float
    ) -> Any:
        if len(body) > _MAX_BODY:
            # The server would refuse it too, perhaps by hanging up before it could be heard.
            raise Refused(413, "too_large", "the request is past the limit of 72 MiB: send less")
        deadline = time.monotonic() + timeout
        while True:
            status, data = self._exchange(method, path, body, headers, timeout)
            if status != 429 or time.monotonic() + 0.1 > deadline:
                break
            time.sleep(0.1)  # a busy server has not read the request
        try:
            answer = json.loads(data.decode(errors="replace"))
            if status < 300:
                return answer
            code, message = answer["error"]["code"], answer["error"]["message"]
        except (ValueError, LookupError, TypeError):
            code, message = "", f"{self.url} answered {status}, and not as a Tollhouse server does"
        raise Refused(status, code, message)

    def alive(self, seconds: float) -> bool:
        """False if the health check goes unanswered. A busy server answers it first of all."""
        try:
            self._exchange("GET", "/healthz", b"", {}, seconds)
        except EngineError as error:
            return not isinstance(error, Unanswered)
        return True

    def _seems_alive(self) -> bool:
        """One check serves all the calls that wait."""
        if time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + _CHECK_SECONDS
            self._was_alive = self.alive(_CHECK_SECONDS)
        return self._was_alive

    async def post_on_loop(
        self, path: str, body: bytes, headers: Mapping[str, str], timeout: float
    ) -> Any:
        """A request that needs no thread, or None if it has to go through `request` after all."""
        # The event loop of Windows cannot watch a socket that it does not own.
        if sys.platform == "win32" or len(body) > _UNBLOCKING_BODY:
            return None
        if not isinstance(connection := self._take_idle(), Lean):
            return None
        try:
            connection.send("POST", path, body, {**self._headers, **headers}, timeout)
            await connection.answered(timeout)
            status, data = connection.receive()
        except BaseException as error:
            with contextlib.suppress(Disconnected):
                self._broke(connection, error, timeout)
            return None
        self._keep(connection)
        return json.loads(data.decode(errors="replace")) if status == 200 else None

    def _exchange(
        self, method: str, path: str, body: bytes, headers: Mapping[str, str], timeout: float
    ) -> tuple[int, bytes]:
        connection = self._connection(time.monotonic() + timeout)
        try:
            answer = connection.exchange(
                method, self._prefix + path, body, {**self._headers, **headers}, timeout
            )
        except BaseException as error:
            self._broke(connection, error, timeout)
        self._was_alive = True
        self._keep(connection)
        return answer

    def _broke(self, connection: Connection, error: BaseException, timeout: float) -> NoReturn:
        connection.close()
        if isinstance(error, TimeoutError):
            cause = "has stopped answering" if isinstance(error, Hung) else ""
            cause = cause or f"gave no answer within {timeout:g} s"
            raise Unanswered(f"{self.url} {cause}") from None
        if isinstance(error, OSError | HTTPException):
            raise Disconnected(f"the connection to {self.url} broke: {error}") from None
        raise error

    def _keep(self, connection: Connection) -> None:
        self._idle.append((connection, time.monotonic()))
        if self._closed or len(self._idle) > _MAX_IDLE:
            self._drop_idle(keep=0 if self._closed else _MAX_IDLE)

    def _connection(self, deadline: float) -> Connection:
        while True:
            try:
                return self._take_idle() or self._connect()
            except OSError as error:
                # Out of descriptors, another call's connection will soon be free.
                if error.errno != errno.EMFILE or time.monotonic() > deadline:
                    failure = Disconnected(f"cannot connect to {self.url}: {error}")
                    failure.sent = False
                    raise failure from None
            time.sleep(0.01)

    def _take_idle(self) -> Connection | None:
        with contextlib.suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS and connection.usable():
                    return connection
                connection.close()
        return None

    def _connect(self) -> Connection:
        if self._private:
            return Lean(self._host, self._port)
        return Standard(self._host, self._port, self._tls, self._seems_alive)

    def _drop_idle(self, keep: int) -> None:
        with contextlib.suppress(IndexError):
            while len(self._idle) > keep:
                self._idle.popleft()[0].close()

    def close(self) -> None:
        """Close the idle connections. A private engine's client keeps none from now on."""
        self._closed = self._private
        self._drop_idle(keep=0)
