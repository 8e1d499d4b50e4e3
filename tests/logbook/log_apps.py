"""Scenarios of the handlers in `log_handlers.py`, and load for them."""

import http.client
import itertools
import json
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tailtwin import CallFailed

HANDLERS = Path(__file__).with_name("log_handlers.py")


def application(*names, **logbook):
    return {
        "functions": {name: {"handler": f"{HANDLERS}:{name}", "service": "all"} for name in names},
        "load": {"mix": {names[0]: 1}},
        "runtime": {"cores": 1},
        "logbook": {key: str(value) if isinstance(value, Path) else value for key, value in logbook.items()},
    }


def records(server):
    return json.loads(server.call("records"))


@contextmanager
def calling(server, function, answers, numbers=None, clients=4):
    """Clients call with one number after another, and note each answer under its number."""
    numbers, is_over = numbers or itertools.count(1), threading.Event()

    def call():
        while not is_over.wait(0.001):
            with suppress(OSError, http.client.HTTPException, CallFailed):
                number = next(numbers)
                answers[number] = server.call(function, b"%d" % number)

    threads = [threading.Thread(target=call) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def assert_kept(server, answers):
    found = records(server)
    acknowledged = {answer.decode(): str(number) for number, answer in answers.items() if answer.isdigit()}
    assert acknowledged and acknowledged.items() <= found.items()
    assert len(set(found.values())) == len(found)
