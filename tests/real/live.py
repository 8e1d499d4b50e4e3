"""An application with every kind of handler, and ways to talk to a serving engine."""

import http.client
import socket
import time
from pathlib import Path

HANDLERS = Path(__file__).with_name("handlers.py")
PRESETS = ["tailtwin", "nightcore"]


def application(*names, runtime=None, **functions):
    functions = {name: {} for name in names} | functions
    return {
        "functions": {name: {"handler": f"{HANDLERS}:{name}"} | keys for name, keys in functions.items()},
        "load": {"mix": {next(iter(functions)): 1}},
        "runtime": runtime or {},
    }


def post(server, function, body=b"", method="POST", **options):
    connection = http.client.HTTPConnection(server.host, server.port, timeout=60)
    try:
        connection.request(method, f"/function/{function}", body, **options)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def connect(server):
    return socket.create_connection((server.host, server.port), timeout=60)


def request(function, body=b"", headers=b""):
    return b"POST /function/%s HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n%s" % (
        function.encode(),
        headers,
        len(body),
        body,
    )


def responses(connection, count):
    with connection.makefile("rb") as stream:
        found = []
        for _ in range(count):
            status = int(stream.readline().split()[1])
            headers = http.client.parse_headers(stream)
            found.append((status, stream.read(int(headers.get("Content-Length", 0)))))
        return found


def eventually(check):
    for _ in range(3000):
        if value := check():
            return value
        time.sleep(0.01)
    raise AssertionError("it never happened")
