"""Starts a fresh Python process, and calls the methods of an object in it.

It is spawned, not forked: its parent has threads. What a script or a notebook defines is sent by value.
"""

import io
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, Protocol

from tailtwin.model.errors import EngineError, InputError, PolicyError
from tailtwin.model.pickling import pickled
from tailtwin.real.processes import reuse_large_blocks

MAX_WARY_BYTES = 2**20


class Confinement(Protocol):
    command: list[str]  # that goes before Python's
    environment: dict[str, str]


class Child:
    def __init__(
        self,
        main: Callable[..., None],
        *arguments: Any,
        fds: Sequence[int] = (),
        sandbox: Confinement | None = None,
    ) -> None:
        """Runs `main(parent, *arguments)`, which must first reply whether it has started."""
        self._is_trusted = sandbox is None
        job = pickled((main, arguments))
        self.connection, theirs = Pipe()
        self._lock = threading.Lock()
        with theirs:
            # In a group of its own, Ctrl-C reaches only the process that will end it in good order.
            self.process = subprocess.Popen(
                [
                    *(sandbox.command if sandbox else ()),
                    sys.executable,
                    "-P",
                    "-m",
                    __name__,
                    str(theirs.fileno()),
                ],
                env=sandbox.environment if sandbox else None,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *fds],
                process_group=0,
            )
        with suppress(OSError):  # If it has died, its reply says so.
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
            error, value = self.connection.recv() if self._is_trusted else self._wary_reply()
        except (EOFError, OSError):
            raise self._died() from None
        if error is not None:
            raise error
        return value

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def _wary_reply(self) -> tuple[Any, Any]:
        try:
            error, value = _WaryUnpickler(io.BytesIO(self.connection.recv_bytes(MAX_WARY_BYTES))).load()
        except Exception:
            with suppress(subprocess.TimeoutExpired):  # If it is ending by itself, its status says more.
                self.process.wait(1)
            self.process.kill()
            raise EOFError from None
        return error, value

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


class _WaryUnpickler(pickle.Unpickler):
    """Unpickling can run anything, so from a sandbox only plain values and these errors are taken."""

    def find_class(self, module: str, name: str) -> Any:
        return {error.__name__: error for error in (InputError, EngineError)}[name]


def _main() -> None:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    reuse_large_blocks()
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
