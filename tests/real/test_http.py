import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from live import PRESETS, application, connect, eventually, post, request, responses
from prometheus_client.parser import text_string_to_metric_families

import tailtwin

MB = 2**20


@pytest.fixture(scope="module", params=[*PRESETS, "threads"])
def server(request):
    runtime = {"io_threads": 3, "channel": "tcp"} if request.param == "threads" else {"preset": request.param}
    names = "echo", "plain", "relay", "nap", "huge", "asyncio_user"
    with tailtwin.serve(application(*names, runtime=runtime)) as served:
        yield served


@pytest.mark.parametrize("size", [0, 1, 960, 961, 4096, 65_472, 65_537, MB + 1, 16 * MB])
def test_a_payload_arrives_intact_through_an_internal_call(server, size):
    payload = os.urandom(size)
    assert server.call("relay", payload) == payload


def test_many_clients_each_get_their_own_answer(server):
    payloads = [os.urandom(size * 97) for size in range(200)]
    with ThreadPoolExecutor(16) as clients:
        assert list(clients.map(server.call, ["relay"] * 200, payloads)) == payloads


def test_a_plain_def_is_a_handler(server):
    assert post(server, "plain?x=1", b"abc") == (200, b"ABC")
    assert post(server, "pl%61in", b"abc") == (200, b"ABC")


def test_a_handler_may_use_asyncio(server):
    with ThreadPoolExecutor(4) as clients:
        outputs = list(clients.map(server.call, ["asyncio_user"] * 8, [b"%d" % n for n in range(8)]))
    assert outputs == [b"%dCd\n" % n for n in range(8)], server.status().errors


def test_pipelined_responses_keep_their_order(server):
    bodies = [b"%d" % number for number in range(1000)]
    with connect(server) as connection:
        connection.sendall(
            request("nap", b"0.05") + request("none") + b"".join(request("echo", b) for b in bodies)
        )
        connection.shutdown(socket.SHUT_WR)
        first, second, *rest = responses(connection, 1002)
        assert connection.recv(1) == b""
    assert (first, second[0], rest) == ((200, b"0.05"), 404, [(200, body) for body in bodies])


def test_a_chunked_body_is_joined(server):
    assert post(server, "echo", iter([b"ab", b"cde", bytes(100_000)])) == (200, b"abcde" + bytes(100_000))


def test_a_request_may_come_a_byte_at_a_time(server):
    with connect(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in request("echo", b"slow"):
            connection.send(bytes([byte]))
        assert responses(connection, 1) == [(200, b"slow")]


def test_an_offer_to_upgrade_is_passed_over(server):
    offer = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
    with connect(server) as connection:
        connection.sendall(request("echo", b"one", offer) + request("echo", b"two"))
        assert responses(connection, 2) == [(200, b"one"), (200, b"two")]


def test_a_client_that_expects_to_be_told_to_continue_is(server):
    with connect(server) as connection:
        connection.sendall(request("echo", b"body", b"Expect: 100-continue\r\n").removesuffix(b"body"))
        assert responses(connection, 1) == [(100, b"")]
        connection.sendall(b"body")
        assert responses(connection, 1) == [(200, b"body")]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"POST /function/echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /function/echo HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"POST /function/echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"POST /function/echo HTTP/1.1\r\nX: " + b"x" * 200_000, 431),
        (b"POST /function/echo HTTP/1.1\r\nContent-Length: 16777217\r\n\r\n", 413),
        (b"GET /function/echo HTTP/1.1\r\nConnection: close\r\n\r\n", 405),
        (b"POST /function/echo HTTP/1.0\r\n\r\n", 200),
        (b"POST http://x:99999/function/echo HTTP/1.1\r\nConnection: close\r\n\r\n", 400),
    ],
    ids=range(9),
)
def test_a_last_request_gets_its_status_and_then_the_end(server, sent, status):
    with connect(server) as connection:
        connection.sendall(request("echo", b"fine") + sent)
        assert [found[0] for found in responses(connection, 2)] == [200, status]
        assert connection.recv(1) == b""


def test_what_is_over_16_mb_is_refused_either_way(server):
    assert post(server, "echo", bytes(16 * MB + 1))[0] == 413
    assert post(server, "echo", iter([bytes(MB)] * 17))[0] == 413
    assert post(server, "huge")[0] == 500
    assert "over the limit" in server.status().errors["huge"]


def test_a_client_that_vanishes_leaves_nothing_behind(server):
    for sent in (request("nap", b"0.02"), request("echo", bytes(MB))[:5000], request("echo", bytes(8 * MB))):
        with connect(server) as connection:
            connection.sendall(sent)
    eventually(lambda: not (status := server.status()).connections and not status.requests.unfinished)
    assert server.call("echo", b"still") == b"still"


def test_a_client_that_stalls_holds_up_no_other_and_is_dropped():
    scenario = application("echo", "nap", runtime={"client_timeout": "300ms"})
    with (
        tailtwin.serve(scenario) as server,
        connect(server) as in_head,
        connect(server) as in_body,
        connect(server) as not_reading,
    ):
        in_head.sendall(b"POST /func")
        in_body.sendall(request("echo", b"12345")[:-2])
        not_reading.sendall(request("echo", bytes(16 * MB)))
        assert server.call("nap", b"0.5") == b"0.5"
        eventually(lambda: not server.status().connections)
        assert in_head.recv(1) == in_body.recv(1) == b""


def test_health_and_metrics_are_served_in_order_with_calls():
    with tailtwin.serve(application("echo", "broken")) as server, connect(server) as connection:
        server.call("echo")
        post(server, "broken")
        connection.sendall(
            b"GET /healthz HTTP/1.1\r\n\r\n" + request("absent") + b"GET /metrics HTTP/1.1\r\n\r\n"
        )
        health, absent, (status, page) = responses(connection, 3)
    assert (health, absent[0], status) == ((200, b"ok\n"), 404, 200)
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page.decode())
        for sample in family.samples
    }
    assert (
        samples["tailtwin_requests_total", "completed"] == samples["tailtwin_requests_total", "failed"] == 1
    )
    assert samples["tailtwin_calls_total", "broken", "failed"] == 1
    assert (
        0
        < samples["tailtwin_call_seconds", "echo", "0.99"]
        <= samples["tailtwin_request_seconds", "0.99"] * 1.02
    )
