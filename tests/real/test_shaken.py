"""Whatever a client or a worker sends, the engine answers or drops it, and goes on serving the rest."""

import ctypes
import io
import json
import os
import socket
import sys
import time
from contextlib import suppress
from http.client import parse_headers
from pathlib import Path

import puppet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live import application, connect, eventually, post, request
from shaking import damaged, examples, in_pieces

import tailtwin

RING_BYTES = 4 * 64 + 2**16
HEADERS = [b"Connection: upgrade\r\nUpgrade: h2c\r\n", b"Expect: 100-continue\r\n", b"X-Empty:\r\n", b""]
WORDS = [
    *HEADERS,
    b"Content-Length: 3\r\n",
    b"Transfer-Encoding: chunked\r\n",
    b"%",
    b"?a=%ff",
    b"HEAD ",
    b"*",
]


def scribble(ctx, payload):
    """Writes into its own channel, past the library: on a ring, into the words before the content too."""
    if not payload:
        return b"done"
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if "memfd:tailtwin" in line and 0 <= end - start - 2 * RING_BYTES < 2**16:
            ctypes.memmove(
                start + RING_BYTES * (payload[0] % 2) + payload[1] // 64 * 64, payload[2:], len(payload) - 2
            )
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            if int(link.name) > 2 and str(link.readlink()).startswith(("pipe:", "anon_inode:[eventfd]")):
                os.write(int(link.name), payload[2:].ljust(1024, b"\0"))
    time.sleep(0.005)
    return os._exit(1)


def serving(**runtime):
    scenario = application("echo", runtime={"cores": 1} | runtime)
    scenario["functions"] |= {
        "query": scenario["functions"]["echo"] | {"http_get": True, "query_as_input": True},
        "puppet": {"handler": [sys.executable, "-IS", puppet.__file__]},
        "scribble": {"handler": scribble},
    }
    return tailtwin.serve(scenario)


@pytest.fixture(scope="module")
def server():
    with serving() as served:
        yield served


@pytest.fixture(scope="module")
def piped_server():
    with serving(channel="pipe") as served:
        yield served


def check_at_rest(server):
    def is_at_rest():
        status = server.status()
        return not (
            status.requests.unfinished or any(pool.running + pool.queued for pool in status.pools.values())
        )

    assert server.call("echo", b"still here") == b"still here"
    eventually(is_at_rest)


def exchange(server, pieces):
    """The final responses to all that is sent, which must be whole."""
    with connect(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        received = b""
        with suppress(ConnectionError):
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(0.0002)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
        with suppress(ConnectionError):
            while part := connection.recv(2**16):
                received += part
    stream, found = io.BytesIO(received), []
    while line := stream.readline():
        version, status, _ = line.split(b" ", 2)
        body = stream.read(size := int(parse_headers(stream).get("Content-Length", 0)))
        assert (version, len(body)) == (b"HTTP/1.1", size)
        found += [(int(status), body)] * (status != b"100")
    return found


@st.composite
def requests(draw):
    """Some that follow each other on one connection, and the bodies of their responses."""
    sent, bodies = b"", draw(st.lists(st.binary(max_size=40), min_size=1, max_size=4))
    for body in bodies:
        headers = draw(st.sampled_from(HEADERS))
        if draw(st.booleans()):
            sent += request("echo", body, headers)
        else:
            chunks = b"".join(
                b"%x;a=b\r\n%s\r\n" % (len(part), part) for part in draw(in_pieces(body)) if part
            )
            sent += b"POST /function/ech%%6F HTTP/1.1\r\n%stransfer-encoding: Chunked\r\n\r\n" % headers
            sent += chunks + b"0\r\n" + draw(st.sampled_from([b"", b"X-Sum: 1\r\n"])) + b"\r\n"
    return sent, bodies


@examples(50)
@given(requests(), st.data())
def test_http_reads_the_same_however_it_is_framed_and_cut(server, requested, data):
    sent, bodies = requested
    assert exchange(server, data.draw(in_pieces(sent))) == [(200, body) for body in bodies]


@examples(80)
@given(requests(), st.data())
def test_damaged_http_gets_whole_responses_and_spoils_none_before_it(server, requested, data):
    sent = b"GET /function/query?a=1 HTTP/1.1\r\n\r\nGET /healthz HTTP/1.1\r\n\r\n" + requested[0]
    pieces = data.draw(damaged(sent, WORDS).flatmap(in_pieces))
    first, *others = exchange(server, [request("echo", b"first"), *pieces])
    assert first == (200, b"first")
    assert {status for status, _ in others} <= {200, 400, 404, 405, 413}


SMALL = st.integers(-1, 5)
MESSAGES = st.fixed_dictionaries(
    {"kind": st.sampled_from([1, 1, 1, 1, 2, 2, 0, 3, 4, 5, 6, 7])},
    optional={
        "outcome": st.sampled_from([0, 0, 1, 2, 3, 4]),
        "flags": st.integers(0, 255),
        "size_bytes": st.sampled_from([1, 8, 961, 2**16 - 1, 2**24 + 1, 2**32 - 1]),
        "function": st.sampled_from([0, 1, 4, -1]),
        **dict.fromkeys(
            ["tag", "key", "request", "deadline", "parent", "parent_function"], SMALL | st.integers()
        ),
    },
)


@examples(30)
@given(st.lists(MESSAGES, min_size=1, max_size=4))
def test_a_worker_that_breaks_the_protocol_harms_only_its_own_calls(server, messages):
    assert post(server, "puppet", json.dumps(messages).encode())[0] in (200, 500, 503, 504)
    eventually(lambda: post(server, "puppet") == (200, b"done"))
    check_at_rest(server)


@pytest.mark.parametrize("served", ["server", "piped_server"])
@examples(10)
@given(
    st.binary(min_size=2, max_size=2),
    MESSAGES.map(puppet.packed) | st.integers(0, 2**17).map(lambda count: count.to_bytes(8, "little")),
)
def test_a_worker_that_scribbles_on_its_channel_harms_only_its_own_calls(request, served, place, content):
    server = request.getfixturevalue(served)
    assert post(server, "scribble", place + content)[0] == 500
    assert server.call("scribble") == b"done"
    check_at_rest(server)
