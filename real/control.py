"""The control socket: one request and one reply on each connection, each a line of JSON."""

import asyncio
import os
import socket
import stat
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tailtwin.model.errors import EngineError, InputError, PolicyError, unknown
from tailtwin.real.status import Status

MAX_REQUEST_BYTES = 2**24
PATIENCE_S = 60
T = TypeVar("T")

Commands = Mapping[str, Callable[..., Awaitable[Any]]]


class _Request(msgspec.Struct):
    command: str
    arguments: dict[str, Any] = {}


class _Reply(msgspec.Struct):
    value: Any = None
    error: str | None = None


def bind_control(path: str | os.PathLike[str]) -> socket.socket:
    """Only its owner can open it. One that a killed engine left behind is replaced, and nothing else is."""
    server = socket.socket(socket.AF_UNIX)
    try:
        if os.path.lexists(path):
            if not stat.S_ISSOCK(os.lstat(path).st_mode):
                raise InputError(f"{path}: exists, and is not a socket")
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(os.fspath(path)) == 0:
                    raise InputError(f"{path}: another engine is serving there")
            Path(path).unlink()
        os.fchmod(server.fileno(), 0o600)  # On Linux the file is then made with this mode.
        server.bind(os.fspath(path))
        server.listen()
    except OSError as error:
        server.close()
        raise InputError(f"{path}: cannot be the control socket: {error.strerror or error}") from None
    return server


async def serve_control(server: socket.socket, commands: Commands) -> asyncio.Server:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            line = await asyncio.wait_for(reader.readline(), PATIENCE_S)
            request = msgspec.json.decode(line, type=_Request)
            if request.command not in commands:
                raise unknown("command", request.command, commands)
            reply = _Reply(await commands[request.command](**request.arguments))
        except (ValueError, TypeError, OSError, PolicyError, EngineError) as error:
            reply = _Reply(error=str(error))
        except ImportError as error:
            reply = _Reply(error=f"the engine cannot import what the policy needs: {error}")
        except Exception as error:  # Such as whatever unpickling a user's class may raise.
            reply = _Reply(error=f"the engine could not do it: {error!r}")
        writer.write(msgspec.json.encode(reply) + b"\n")
        writer.close()

    return await asyncio.start_unix_server(answer, sock=server, limit=MAX_REQUEST_BYTES)


def ask(control: str | os.PathLike[str], reply_type: type[T], command: str, **arguments: Any) -> T:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE_S)
            connection.connect(os.fspath(control))
            connection.sendall(msgspec.json.encode(_Request(command, arguments)) + b"\n")
            with connection.makefile("rb") as lines:
                reply = msgspec.json.decode(lines.readline(), type=_Reply)
    except (OSError, msgspec.DecodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{control}: no engine answers there: {cause}") from None
    if reply.error is not None:
        raise InputError(reply.error)
    return msgspec.convert(reply.value, reply_type)


def status(control: str | os.PathLike[str]) -> Status:
    """How the engine behind a control socket is doing."""
    return ask(control, Status, "status")
