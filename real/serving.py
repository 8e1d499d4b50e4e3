"""Serves a scenario over HTTP: in this process until it is signalled, or in another within a `with`."""

import asyncio
import http.client
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tailtwin.model.context import CallFailed
from tailtwin.model.errors import EngineError, inside, unknown
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.real.background import run_until_signalled
from tailtwin.real.blueprint import Blueprint
from tailtwin.real.channels import LOOPBACK
from tailtwin.real.children import Child, Parent
from tailtwin.real.control import bind_control, serve_control, status
from tailtwin.real.executor_front import new_front
from tailtwin.real.listening import listen
from tailtwin.real.nodes import answer_parent
from tailtwin.real.status import Status
from tailtwin.real.succession import Succession, own_settings, serving_blueprint

if TYPE_CHECKING:
    from tailtwin.real.far_nodes import Cluster

_OUTCOME_OF_STATUS = {503: "shed", 504: "timed out"}

PathLike = str | os.PathLike[str]


class Server:
    """A serving engine, as `serve` gives it."""

    def __init__(self, child: Child, address: tuple[str, int], control: Path, blueprint: Blueprint) -> None:
        self.host, self.port = address
        self.url: str = child.reply()
        self.pid = child.process.pid
        self.control = control
        self.deployment = blueprint.deployment
        self._child = child

    def call(self, function: str, payload: bytes = b"") -> bytes:
        """Call a function over HTTP and return its output, or raise `CallFailed`."""
        connection = http.client.HTTPConnection(self.host, self.port)
        try:
            connection.request("POST", f"/function/{quote(function)}", payload)
            response = connection.getresponse()
            if response.status == http.HTTPStatus.NOT_FOUND:
                raise unknown("function", function, self.deployment.service_of)
            if response.status != http.HTTPStatus.OK:
                raise CallFailed(function, _OUTCOME_OF_STATUS.get(response.status, "failed"))
            return response.read()
        except ConnectionResetError:  # The executor that had the connection has died.
            raise CallFailed(function, "failed") from None
        finally:
            connection.close()

    def status(self) -> Status:
        return status(self.control)

    def transcripts(self) -> list[Any]:
        """What each node's dispatcher was told and decided, if it was served with `transcribe`."""
        return self._child.ask("transcripts")


@contextmanager
def serve(
    scenario: Source,
    set: Settings | None = None,
    *,
    port: int = 0,
    host: str = LOOPBACK,
    control: PathLike | None = None,
    grpc_port: int | None = None,
    transcribe: bool = False,
    cluster: "Cluster | None" = None,
) -> Iterator[Server]:
    """Serve until the block ends, and then drain. By default the port and the control socket are new ones."""
    blueprint = _blueprint(scenario, set, cluster, grpc_port=grpc_port, transcribe=transcribe)
    with ExitStack() as stack:
        if control is None:
            control = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailtwin-")), "control")
        blueprint.private_files.append(os.fspath(Path(control).absolute()))
        with listen(host, port) as server, stack.enter_context(control_socket(control)) as commands:
            fds = server.fileno(), commands.fileno()
            child = Child(_serve_for_parent, blueprint, *fds, fds=fds)
            address = server.getsockname()[:2]
        stack.callback(child.end)
        with inside(name_of(scenario)):
            served = Server(child, address, Path(control).absolute(), blueprint)
        yield served
        child.process.terminate()
        child.process.wait()


def serve_until_signalled(
    scenario: Source,
    set: Settings | None,
    port: int,
    host: str,
    control: PathLike | None,
    on_ready: Callable[[Status], object],
    grpc_port: int | None = None,
    cluster: "Cluster | None" = None,
) -> None:
    """This process becomes the engine, and should exit afterwards."""
    blueprint = _blueprint(scenario, set, cluster, grpc_port=grpc_port)
    blueprint.private_files += [] if control is None else [os.fspath(Path(control).absolute())]
    with listen(host, port) as server, ExitStack() as stack:
        commands = None if control is None else stack.enter_context(control_socket(control))
        with inside(name_of(scenario)):
            serving = _serve(blueprint, server, commands, lambda _, first: on_ready(first))
            asyncio.new_event_loop().run_until_complete(serving)  # I/O threads may call it to the last.


def _blueprint(
    scenario: Source, settings: Settings | None, cluster: "Cluster | None", **fields: Any
) -> Blueprint:
    deployment = deploy(scenario, settings)
    with inside(name_of(scenario)):
        return serving_blueprint(deployment, cluster, own_settings=own_settings(settings), **fields)


@contextmanager
def control_socket(path: PathLike) -> Iterator[socket.socket]:
    place = Path(path).absolute()
    with bind_control(path) as server:
        try:
            yield server
        finally:
            place.unlink(missing_ok=True)


def _serve_for_parent(parent: Parent, blueprint: Blueprint, server_fd: int, control_fd: int) -> None:
    answering = []

    def on_ready(front: Succession, first: Status) -> None:
        parent.reply(first.url)
        answering.append(asyncio.create_task(answer_parent(parent, front)))

    server, commands = socket.socket(fileno=server_fd), socket.socket(fileno=control_fd)
    asyncio.new_event_loop().run_until_complete(_serve(blueprint, server, commands, on_ready))


async def _serve(
    blueprint: Blueprint,
    server: socket.socket,
    commands: socket.socket | None,
    on_ready: Callable[[Succession, Status], object],
) -> None:
    service = Succession(new_front(blueprint))

    async def start() -> None:
        await service.start(server)
        if commands is not None:
            await serve_control(
                commands,
                {
                    "status": lambda: service.front.status(),
                    "describe": lambda: service.front.swapper.describe(),
                    "swap": lambda order: service.front.swapper.swap_pickled(order),
                    "deploy": service.deploy_pickled,
                },
            )
        on_ready(service, await service.front.status())

    async def loss_of_log() -> None:
        await service.front.log_lost.wait()
        raise EngineError("the shared log's engine has died")

    await run_until_signalled(start, service, loss_of_log)
