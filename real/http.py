"""One HTTP/1.1 connection: its requests become calls, and their answers go back in order."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, unquote_to_bytes

import cython
import httptools
import msgspec
from cython.cimports.tailtwin.policies.records import COMPLETED, NONE
from cython.cimports.tailtwin.real.buffer import append, front, length
from cython.cimports.tailtwin.real.hub import Peer
from cython.cimports.tailtwin.real.links import close_link, next_message, put_message, receive
from cython.cimports.tailtwin.real.linux import SHUT_WR, shutdown
from cython.cimports.tailtwin.real.messages import (
    CALL_MESSAGE,
    MAX_PAYLOAD_BYTES,
    MEASURED,
    Message,
    make_answer,
)

MAX_HEAD_BYTES = cython.declare(cython.longlong, 65_536)
MAX_PIPELINED = cython.declare(cython.longlong, 128)
MAX_UNSENT_BYTES = cython.declare(cython.size_t, 1_000_000)
MAX_BODIES_BYTES = cython.declare(cython.longlong, 1_000_000_000)  # half-read, on all connections together

_bodies_bytes = cython.declare(cython.longlong, 0)
_STATUS_OF_OUTCOME = (200, 500, 504, 503)
_CAUSES = {
    400: b"the request is not valid HTTP/1.1\n",
    404: b"there is no such function; the path is /function/<name>\n",
    405: b"that method is not allowed here\n",
    413: b"the body is over the limit of 16 MB\n",
    431: b"the headers are over the limit of 64 KB\n",
    500: b"the function failed\n",
    503: b"the server is overloaded, or no engine has the function\n",
    504: b"the function timed out\n",
}
_HEADS = {
    status: b"HTTP/1.1 %d %s\r\n" % (status, HTTPStatus(status).phrase.encode()) for status in (200, *_CAUSES)
}
_BYTES = b"Content-Type: application/octet-stream\r\n"
_TEXT = b"Content-Type: text/plain; charset=utf-8\r\n"


class _Refusal(Exception):
    """Stops the parser. Its argument is the status."""


class HttpClient(Peer):
    responses: dict[int, bytes]
    body: bytearray
    url: bytes
    pages: list[tuple[int, int, bytes]]
    parser: Any

    def __init__(self, site: Any, now_ns: int) -> None:
        """`site` is a `listening.Listener`."""
        self.site, self.routes, self.manners = site, site.routes, site.manners
        self.responses, self.body, self.pages, self.has_pages = {}, bytearray(), [], False
        self.inbound, self.outbound = self.calls, self.answers.input
        self.parser = httptools.HttpRequestParser(self)
        self.requests = self.responded = self.head_bytes = 0
        self.progress_ns = now_ns
        self.is_last = self.lingers = self.is_reading = self.in_head = self.upgrades = False
        self.is_draining = self.asks_keep_alive = False

    def __dealloc__(self) -> None:
        close_link(self.calls)
        close_link(self.answers)

    def forget(self) -> None:
        """Once it is closed."""
        self.parser = None
        self._drop_body()

    def take_no_more(self) -> None:
        """Under the lock: close once the requests that have begun are answered."""
        self.is_draining = True
        self.attend()

    def give_page(self, number: int, status: int, text: bytes) -> None:
        """Under the lock: the answer to a request that was passed to the site."""
        self.pages.append((number, status, text))
        self.has_pages = True
        self.attend()

    def is_overdue(self, now_ns: int, stall_ns: int, idle_ns: int) -> bool:
        """Whether the client has kept us waiting too long. While its calls run, it is the one to wait."""
        if self.in_head and not self.link.paused:
            return now_ns - self.began_ns > stall_ns
        if length(self.link.output) or self.lingers or (self.is_reading and not self.link.paused):
            return now_ns - self.progress_ns > stall_ns
        return self.responded == self.requests and now_ns - self.progress_ns > idle_ns

    def on_message_begin(self) -> None:
        if self.is_last:
            raise _Refusal(0)
        self.is_reading = self.in_head = True
        self.wants_continue, self.url, self.framing = False, b"", b""
        self.began_ns = self.thread.poller.now_ns

    def on_url(self, part: bytes) -> None:
        self.url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) not in (6, 10, 14, 17):
            return
        name = name.lower()
        if name in (b"content-length", b"transfer-encoding"):
            self.framing = b"%s: %s\r\n" % (name, value)
            if name == b"content-length" and int(value) > MAX_PAYLOAD_BYTES:
                raise _Refusal(413)
        self.asks_keep_alive |= name == b"connection" and b"keep-alive" in value.lower()
        self.wants_continue |= name == b"expect" and value.strip().lower() == b"100-continue"

    def on_headers_complete(self) -> None:
        self.in_head, self.upgrades = False, self.parser.should_upgrade()
        if self.wants_continue and self.responded == self.requests:
            append(self.link.output, cython.cast(cython.p_char, b"HTTP/1.1 100 Continue\r\n\r\n"), 25)

    def on_body(self, part: bytes) -> None:
        global _bodies_bytes
        self.head_bytes = 0
        if len(self.body) + len(part) > MAX_PAYLOAD_BYTES:
            raise _Refusal(413)
        if _bodies_bytes > MAX_BODIES_BYTES:
            raise _Refusal(503)
        self.body += part
        _bodies_bytes += len(part)

    def on_message_complete(self) -> None:
        if self.upgrades:
            return
        self.is_reading, self.head_bytes = False, 0
        function, method = self.routes.get(self.url), self.parser.get_method()
        is_plain = function is not None and method == b"POST" and function not in self.manners
        url = None if is_plain else httptools.parse_url(self.url)  # Nothing is refused after the last.
        self.is_last = self.is_draining or not self.parser.should_keep_alive()
        if is_plain:
            self._submit(function, self.body)
        else:
            self._route(method, url)
        self._drop_body()

    def read(self) -> int:
        receive(self.link)
        if length(self.link.input) and not self.is_last:
            self.progress_ns = self.thread.poller.now_ns
            with cython.gil:
                self._parse(front(self.link.input)[: length(self.link.input)])
        self.link.input.start = self.link.input.end
        return 0

    def write(self) -> bool:
        self.is_last |= self.is_draining and not self.is_reading
        if length(self.answers.input) or self.has_pages:
            with cython.gil:
                self._take_answers()
        unsent_bytes = length(self.link.output)
        self.link.paused = self.requests - self.responded >= MAX_PIPELINED
        self.thread.poller.send(self.link)
        if length(self.link.output) < unsent_bytes:
            self.progress_ns = self.thread.poller.now_ns
        if length(self.link.output) > MAX_UNSENT_BYTES:
            self.link.paused = True
            self.thread.poller.send(self.link)
        if self.link.broken or length(self.link.output) or self.responded < self.requests:
            return not self.link.broken
        if self.lingers:
            # Closing with its input unread would reset the connection, and might cost it our response.
            shutdown(self.link.write_fd, SHUT_WR)
        return not self.link.ended and (self.lingers or not self.is_last)

    def _parse(self, received: bytes) -> int:
        status = 0
        try:
            requests = self.requests
            self.head_bytes += len(received)
            self.parser.feed_data(received)
            if self.head_bytes > MAX_HEAD_BYTES and self.requests == requests:
                status = 431
        except httptools.HttpParserUpgrade as upgrade:
            # We stay with HTTP/1.1. The parser has skipped the body, so it is given a head with no upgrade.
            head = b"%s %s HTTP/1.1\r\n%s\r\n" % (self.parser.get_method(), self.url, self.framing)
            if head.startswith((b"POST ", b"GET ")):
                self.parser = httptools.HttpRequestParser(self)
                return self._parse(head + received[upgrade.args[0] :])
            status = 405
        except httptools.HttpParserError as error:
            cause: Any = error.__context__
            status = cause.args[0] if isinstance(cause, _Refusal) else 400
        if status:
            self.lingers, was_last, self.is_last = True, self.is_last, True
            self.is_reading = self.in_head = False
            self._drop_body()
            if not was_last:
                self._refuse(status)
        return 0

    def _route(self, method: bytes, url: Any) -> int:
        path = unquote_to_bytes(url.path or b"")
        if path in self.site.pages:
            if method != b"GET":
                return self._refuse(405, b"Allow: GET\r\n")
            self.site.ask_page(path, self, self.requests)
            self.requests += 1
            return 0
        if path not in self.routes:
            return self._refuse(404)
        function = self.routes[path]
        allows_get, query_as_input = self.manners.get(function, (False, False))
        if not (method == b"POST" or (method == b"GET" and allows_get)):
            return self._refuse(405, b"Allow: GET, POST\r\n" if allows_get else b"Allow: POST\r\n")
        if not query_as_input:
            return self._submit(function, self.body)
        fields = parse_qsl((url.query or b"").decode(errors="replace"), keep_blank_values=True)
        return self._submit(function, bytearray(msgspec.json.encode(dict(fields))))

    def _submit(self, function: int, payload: bytearray) -> int:
        call = cython.declare(Message)
        make_answer(cython.address(call), self.requests, 0, MEASURED)
        call.header.kind, call.header.function, call.header.request = CALL_MESSAGE, function, NONE
        call.header.size_bytes, call.payload = len(payload), payload
        self.requests += 1
        return put_message(self.calls, self.calls.input, cython.address(call))

    def _take_answers(self) -> int:
        answer = cython.declare(Message)
        while next_message(self.answers, cython.address(answer)):
            status = _STATUS_OF_OUTCOME[answer.header.outcome]
            completed = answer.header.outcome == COMPLETED
            body = answer.payload[: answer.header.size_bytes] if completed else _CAUSES[status]
            self._respond(answer.header.tag, status, body, _BYTES if completed else _TEXT)
        self.has_pages = False
        while self.pages:
            number, status, body = self.pages.pop()
            self._respond(number, status, body, _TEXT)
        return 0

    def _refuse(self, status: int, headers: bytes = b"") -> int:
        self.requests += 1
        if self.parser.get_method() == b"HEAD":
            return self._respond(self.requests - 1, status, b"", _TEXT + headers)
        return self._respond(self.requests - 1, status, _CAUSES[status], _TEXT + headers)

    def _respond(self, number: int, status: int, body: bytes, headers: bytes) -> int:
        if self.is_last and number == self.requests - 1:
            headers += b"Connection: close\r\n"
        elif self.asks_keep_alive:  # HTTP/1.0 must be told.
            headers += b"Connection: keep-alive\r\n"
        self.responses[number] = b"%sContent-Length: %d\r\n%s\r\n%s" % (
            _HEADS[status],
            len(body),
            headers,
            body,
        )
        while self.responded in self.responses:
            response = cython.cast(bytes, self.responses.pop(self.responded))
            append(self.link.output, cython.cast(cython.p_char, response), len(response))
            self.responded += 1
        return 0

    def _drop_body(self) -> int:
        global _bodies_bytes
        _bodies_bytes -= len(self.body)
        self.body.clear()
        return 0
