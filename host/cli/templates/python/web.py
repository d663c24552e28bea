"""An HTTP client for plugins, which have no sockets. It reaches the stage's `http` grant only.

Redirects are not followed. Its errors are failures to let out of `run`. They name the origin and
never the rest of the URL, which for many services is the credential.
"""

import calendar
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_tz
from typing import TypeVar
from urllib.parse import quote, urlsplit

from componentize_py_types import Err, Ok, Result
from wit_world.exports.stage import Outcome
from wit_world.imports import outgoing_handler, types
from wit_world.imports.host import Failure, Failure_Permanent, Failure_Transient, Item, Retry
from wit_world.imports.streams import StreamError_Closed

# The most that WASI takes in one blocking write.
_WRITE = 4096
_READ = 64 * 1024
_DEFAULT_THROTTLE_MS = 5000
# Throttling spends no attempt, so `Retry-After: 0` must not make a busy loop.
_LEAST_THROTTLE_MS = 1000
# The longest wait that the host honours.
_DAY_MS = 86_400_000

_Stage = TypeVar("_Stage")
_RunBatch = Callable[[_Stage, list[Item]], list[Result[Outcome, Failure]]]


class _Throttle(Retry):
    """A 429. It travels in a transient failure, which is what it stays if nothing catches it."""


def suspend_on_429(run: Callable[[_Stage, Item], Outcome]) -> Callable[[_Stage, Item], Outcome]:
    """Make `run` wait out a 429 from `raise_for_status`, spending no attempt.

    The item resumes from its last checkpoint. The stage's limits are held for as long, so the
    items that share its key wait too.
    """

    @functools.wraps(run)
    def wrapper(stage: _Stage, item: Item) -> Outcome:
        try:
            return run(stage, item)
        except Err as error:
            if _wait_out(error.value, [item]):
                return Outcome.SUSPENDED
            raise

    return wrapper


def share_failure(run_batch: _RunBatch[_Stage]) -> _RunBatch[_Stage]:
    """Make a failure that `run_batch` raises every item's. They all wait out a 429, as above."""

    @functools.wraps(run_batch)
    def wrapper(stage: _Stage, items: list[Item]) -> list[Result[Outcome, Failure]]:
        try:
            return run_batch(stage, items)
        except Err as error:
            if _wait_out(error.value, items):
                return [Ok(Outcome.SUSPENDED) for _ in items]
            return [Err(error.value) for _ in items]

    return wrapper


def _wait_out(failure: object, items: list[Item]) -> bool:
    match failure:
        case Failure_Transient(value=_Throttle(after_ms=int(wait))):
            # A batch has one limit key, and each hold waits for the store.
            items[0].hold_limits(wait)
            for item in items:
                item.resume_after(wait)
            return True
    return False


@dataclass(frozen=True)
class Response:
    origin: str
    status: int
    headers: dict[str, str]
    """With names in lower case. Of a repeated name, the last value."""
    body: bytes

    def raise_for_status(self) -> "Response":
        """Pass a 2xx. Wait after a 429, try again after 408, 425 and 5xx, and fail on the rest."""
        if 200 <= self.status < 300:
            return self
        message = f"{self.origin} answered {self.status}"
        wait = self.retry_after_ms()
        if self.status == 429:
            wait = _DEFAULT_THROTTLE_MS if wait is None else max(wait, _LEAST_THROTTLE_MS)
            raise Err(Failure_Transient(_Throttle(message, wait)))
        if self.status in (408, 425) or self.status >= 500:
            raise _transient(message, wait)
        raise _permanent(message)

    def retry_after_ms(self) -> int | None:
        """Read `Retry-After`: seconds, which may be fractional, or an HTTP date."""
        value = self.headers.get("retry-after", "")
        try:
            if date := parsedate_tz(value):
                seconds = max(calendar.timegm(date[:6]) - (date[9] or 0) - time.time(), 0)
            else:
                seconds = float(value)
        except (ValueError, OverflowError):
            return None
        return int(min(seconds * 1000, _DAY_MS)) if seconds >= 0 else None


def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes = b"",
    timeout: float = 30,
    into: Callable[[bytes], None] | None = None,
) -> Response:
    """Send a request, and return the response whatever its status.

    `timeout` is how many seconds the other side may stay silent. With `into`, such as a file's
    `append`, the body of a 2xx goes there piece by piece and is not kept in memory.
    """
    origin, outgoing = _prepare(method, url, headers or {}, len(body))
    with _send(origin, outgoing, body, timeout) as incoming:
        status = incoming.status()
        with incoming.headers() as fields:
            named = {name.lower(): value.decode("latin-1") for name, value in fields.entries()}
        kept: list[bytes] = []
        keep = into if into and 200 <= status < 300 else kept.append
        for chunk in _chunks(origin, incoming):
            keep(chunk)
    return Response(origin, status, named, b"".join(kept))


def _prepare(
    method: str, url: str, headers: Mapping[str, str], length: int
) -> tuple[str, types.OutgoingRequest]:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.netloc or "@" in parts.netloc:
        raise _permanent("bad URL: it must start with https:// or http://, and hold no user name")
    origin = f"{parts.scheme}://{parts.netloc}"
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    entries = {name.lower(): value.encode() for name, value in headers.items()}
    if length or method.upper() in ("POST", "PUT", "PATCH"):
        entries["content-length"] = str(length).encode()
    try:
        outgoing = types.OutgoingRequest(types.Fields.from_list(list(entries.items())))
        outgoing.set_method(types.Method_Other(method.upper()))
        tls = parts.scheme == "https"
        outgoing.set_scheme(types.Scheme_Https() if tls else types.Scheme_Http())
        outgoing.set_authority(parts.netloc)
        outgoing.set_path_with_query(quote(target, safe="%/?:@!$&'()*+,;="))
    except Err:
        raise _permanent(f"the request to {origin} has a bad method, URL or header") from None
    return origin, outgoing


def _send(
    origin: str, outgoing: types.OutgoingRequest, body: bytes, timeout: float
) -> types.IncomingResponse:
    options = types.RequestOptions()
    options.set_first_byte_timeout(int(timeout * 1e9))
    options.set_between_bytes_timeout(int(timeout * 1e9))
    upload = outgoing.body() if body else None
    try:
        future = outgoing_handler.handle(outgoing, options)
    except Err as error:
        raise _unreachable(origin, error.value) from None
    with future:
        if upload:
            _write(upload, body)
        with future.subscribe() as answered:
            answered.block()
        match future.get():
            case Ok(value=Ok(value=incoming)):
                return incoming
            case Ok(value=Err(value=code)):
                raise _unreachable(origin, code)
    raise _transient(f"{origin} gave no response")


def _write(upload: types.OutgoingBody, body: bytes) -> None:
    try:
        with upload.write() as stream:
            for start in range(0, len(body), _WRITE):
                stream.blocking_write_and_flush(body[start : start + _WRITE])
        types.OutgoingBody.finish(upload, None)
    except Err:
        # The response says why the write failed, or is an early answer.
        return


def _chunks(origin: str, incoming: types.IncomingResponse) -> Iterator[bytes]:
    with incoming.consume() as download, download.stream() as stream:
        while True:
            try:
                yield stream.blocking_read(_READ)
            except Err as error:
                if isinstance(error.value, StreamError_Closed):
                    return
                raise _transient(f"the response of {origin} was cut short") from None


def _unreachable(origin: str, code: types.ErrorCode) -> Err[Failure]:
    if isinstance(code, types.ErrorCode_HttpRequestDenied):
        return _permanent(f'HTTP request denied: add "{origin}" to `http` in the stage\'s grants')
    cause = type(code).__name__.removeprefix("ErrorCode_")
    return _transient(f"the request to {origin} failed: {cause}")


def _permanent(message: str) -> Err[Failure]:
    return Err(Failure_Permanent(message))


def _transient(message: str, after_ms: int | None = None) -> Err[Failure]:
    return Err(Failure_Transient(Retry(message, after_ms)))
