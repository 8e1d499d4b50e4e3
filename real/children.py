"""Starts a fresh Python process, and calls the methods of an object in it.

It is spawned, not forked: its parent has threads. What a script or a notebook defines is sent by value.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any

from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.pickling import pickled


class Child:
    def __init__(self, main: Callable[..., None], *arguments: Any, fds: Sequence[int] = ()) -> None:
        """Runs `main(parent, *arguments)`, which must first reply whether it has started."""
        job = pickled((main, arguments))
        self.connection, theirs = Pipe()
        self._lock = threading.Lock()
        with theirs:
            # In a group of its own, Ctrl-C reaches only the process that will end it in good order.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *fds],
                process_group=0,
            )
        self.connection.send(sys.path)
        self.connection.send_bytes(job)

    def ask(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            self.send(method, *arguments)
            return self.reply()

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self.connection.send_bytes(pickled((method, arguments)))
        except OSError:
            raise self._died() from None

    def reply(self) -> Any:
        try:
            error, value = self.connection.recv()
        except (EOFError, OSError):
            raise self._died() from None
        if error is not None:
            raise error
        return value

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def _died(self) -> EngineError:
        return EngineError(f"a process of the engine has ended, with status {self.process.wait()}")


class Parent:
    """The other end. The process ends when its parent goes, however that goes."""

    def __init__(self, fd: int) -> None:
        self.connection = Connection(fd)
        os.set_inheritable(fd, False)

    def request(self) -> Any:
        try:
            return pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            os._exit(0)

    def reply(self, value: Any = None, error: Exception | None = None) -> None:
        try:
            self.connection.send((error, value))
        except OSError:
            os._exit(0)


def _main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    parent = Parent(int(sys.argv[1]))
    sys.path[:] = parent.request()
    try:
        main, arguments = parent.request()
        main(parent, *arguments)
    except (InputError, PolicyError, EngineError) as error:
        parent.reply(error=error)
    except ImportError as error:
        parent.reply(error=InputError(f"another process cannot import a handler or a policy: {error}"))
    os._exit(0)


if __name__ == "__main__":
    _main()
