"""Internal calls in each language and in a sandbox, how soon traffic leaves an engine that is lost, and how
well the simulator predicts other languages and many nodes.

    python benchmarks/services.py [languages] [sandbox] [failover] [validation] [--platform host.toml]

It needs an idle machine with two cores, a C++ compiler, Go, Node.js and bubblewrap.
"""

import argparse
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

ROUNDS, CALLS = 21, 2000
# Left to itself the kernel settles on either, and that would hide any other difference.
PLACEMENTS = {"one core": {"cores": 1}, "two cores": {"cores": 2, "pin": True}}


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
        print(f"{name:32}{median(samples):6.1f} us a call, from {min(samples):.1f} to {max(samples):.1f}")


def languages():
    for placement, keys in PLACEMENTS.items():
        report({f"{placement}, {language}": (language, keys) for language in LANGUAGES})


def sandbox():
    for placement, keys in PLACEMENTS.items():
        report(
            {
                f"{placement}, {language}, {isolation}": (language, keys | {"isolation": isolation})
                for language in ("python", "c")
                for isolation in ("process", "sandbox")
            }
        )


def validation(platform):
    """A Python function calls one that works for 200 us, and whose steps say only that."""
    cases = {language: (language, {"cores": 2}) for language in ("c", "go", "node")}
    cases["c, two nodes"] = "c", {"cores": 1, "nodes": 2}
    cases["c, sandbox"] = "c", {"cores": 2, "isolation": "sandbox"}
    for name, (language, runtime) in cases.items():
        functions = {
            "front": {"handler": lambda ctx, payload, callee=language: ctx.call(callee, b"work 200")},
            language: {"handler": handler_in(language), "steps": [{"work": "200us"}]},
        }
        tables = {"functions": functions, "load": {"rate": 1500, "mix": {"front": 1}}, "runtime": runtime}
        settings = {"duration": "600ms", "warmup": "200ms", "platform.file": platform}
        (cell,) = tailtwin.validate(tables, set=settings).cells
        errors = ", ".join(f"{cell.error[figure]:+.0%} at {figure}" for figure in ("p50", "p99"))
        print(f"{name:16}measured p50 {cell.measured.latency_us.p50:.0f} us; {errors}: {cell.verdict}")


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
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["languages", "sandbox", "failover", "validation"])
    parser.add_argument("--platform", help="without it, each validation calibrates first")
    options = parser.parse_args()
    parts = {part.__name__: part for part in (languages, sandbox, failover)}
    parts["validation"] = lambda: validation(options.platform)
    for name in options.parts:
        parts[name]()
