"""Internal calls in each language and in a sandbox, and how soon traffic leaves an engine that is lost.

    python benchmarks/services.py [languages] [sandbox] [failover]

It needs an idle machine, a C++ compiler, Go, Node.js and bubblewrap.
"""

import http.client
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import tailtwin

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/real")]
from polyglot import LANGUAGES, handler_in

ROUNDS, CALLS = 21, 5000


def serving(language, **runtime):
    """The conformance suite's function, as the caller and as the callee."""
    functions = {name: {"handler": handler_in(language)} for name in (language, f"{language}-timed")}
    return tailtwin.serve({"functions": functions, "load": {"mix": {language: 1}}, "runtime": runtime})


def report(cases):
    """The cases take turns, since the host's speed drifts."""
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving(language, **keys)) for name, (language, keys) in cases.items()
        }
        samples_us = {name: [] for name in cases}
        for _ in range(ROUNDS):
            for name, (language, _) in cases.items():
                began = time.perf_counter()
                servers[name].call(language, f"repeat {language}-timed {CALLS}".encode())
                samples_us[name].append((time.perf_counter() - began) * 1e6 / CALLS)
    for name, samples in samples_us.items():
        print(f"{name:20}{median(samples):6.1f} us a call, from {min(samples):.1f} to {max(samples):.1f}")


def languages():
    report({language: (language, {}) for language in LANGUAGES})


def sandbox():
    kinds = [(language, isolation) for language in ("python", "c") for isolation in ("process", "sandbox")]
    report(
        {f"{language}, {isolation}": (language, {"isolation": isolation}) for language, isolation in kinds}
    )


def failover():
    app = {"functions": {"f": {"steps": [{"wait": "1ms"}]}}, "policies": {"balancer": "round-robin"}}

    def client(server, until):
        connection, answers = http.client.HTTPConnection(server.host, server.port), []
        while time.monotonic() < until:
            connection.request("POST", "/function/f")
            (response := connection.getresponse()).read()
            answers.append((time.monotonic(), response.status))
        return answers

    with ExitStack() as stack:
        secret = Path(stack.enter_context(tempfile.TemporaryDirectory()), "secret")
        secret.write_text(os.urandom(16).hex())
        engines = [stack.enter_context(tailtwin.engine(app, secret_file=secret)) for _ in range(3)]
        addresses = [engine.address for engine in engines]
        server = stack.enter_context(tailtwin.gateway(app, secret_file=secret, engines=addresses))
        for engine, fault in zip(engines, (signal.SIGKILL, signal.SIGSTOP), strict=False):
            with ThreadPoolExecutor(8) as clients:
                running = [clients.submit(client, server, time.monotonic() + 2) for _ in range(8)]
                time.sleep(0.3)
                began = time.monotonic()
                os.kill(engine.pid, fault)
                answers = [answer for one in running for answer in one.result()]
            os.kill(engine.pid, signal.SIGCONT)
            failed = [at - began for at, status in answers if status != 200]
            last_ms = max(failed, default=0) * 1000
            print(f"{fault.name}: {len(failed)} of {len(answers):,} failed, the last after {last_ms:,.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (languages, sandbox, failover)}
    for name in sys.argv[1:] or parts:
        parts[name]()
