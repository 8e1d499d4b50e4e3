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
from functools import cache
from multiprocessing.connection import Connection, Pipe
from types import FunctionType
from typing import Any

import cloudpickle

from tailtwin.model.errors import EngineError, InputError, PolicyError


class Child:
    def __init__(self, main: Callable[..., None], *arguments: Any, fds: Sequence[int] = ()) -> None:
        """Runs `main(parent, *arguments)`, which must first reply whether it has started."""
        job = _pickled((main, arguments))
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
            self.connection.send_bytes(_pickled((method, arguments)))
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


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """What a fresh process could not import, such as a test's module, goes by value too."""
        module = sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else None
        if module and not _can_be_imported(module.__name__.partition(".")[0]):
            cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


@cache
def _can_be_imported(package: str) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _pickled(value: Any) -> bytes:
    try:
        _Pickler(stream := io.BytesIO()).dump(value)
        return stream.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f'a handler or a policy cannot be sent to another process ({error}); name it as "file.py:name"'
        ) from None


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
