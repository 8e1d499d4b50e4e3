"""A gateway and its engines as separate programs: until they are signalled, or within a `with`."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tailtwin.model.errors import InputError, inside
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.result import Record
from tailtwin.real.background import run_until_signalled
from tailtwin.real.channels import LOOPBACK
from tailtwin.real.children import Child, Parent
from tailtwin.real.far_nodes import Cluster
from tailtwin.real.listening import listen
from tailtwin.real.serving import PathLike, Server, serve
from tailtwin.real.station import Station, StationPlan
from tailtwin.real.succession import own_settings
from tailtwin.real.wire import address_of, read_secret, split_address


class Engine(Record):
    """A running engine, as `engine` gives it."""

    address: str
    pid: int


def cluster_of(
    secret_file: PathLike, engines: Sequence[str], zookeeper: str | None, scale_command: str | None
) -> Cluster:
    if not (engines or zookeeper or scale_command):
        raise InputError("say where the engines are, with --engine HOST:PORT or --zookeeper ADDRESS")
    given = {address_of(*split_address(one)) for several in engines for one in several.split(",")}
    return Cluster(read_secret(secret_file), given, zookeeper, scale_command)


def gateway(
    scenario: Source,
    set: Settings | None = None,
    *,
    secret_file: PathLike,
    engines: Sequence[str] = (),
    zookeeper: str | None = None,
    scale_command: str | None = None,
    **options: Any,
) -> AbstractContextManager[Server]:
    """As `serve`, with its options, but the calls go to engines elsewhere."""
    return serve(scenario, set, cluster=cluster_of(secret_file, engines, zookeeper, scale_command), **options)


@contextmanager
def engine(
    scenario: Source, set: Settings | None = None, *, port: int = 0, host: str = LOOPBACK, **options: Any
) -> Iterator[Engine]:
    """Serve gateways until the block ends, and then drain. It takes the options of the command."""
    with ExitStack() as stack:
        with listen(host, port) as server:
            plan = _plan(scenario, set, server, **options)
            child = Child(_serve_for_parent, plan, server.fileno(), fds=[server.fileno()])
        stack.callback(child.end)
        with inside(name_of(scenario)):
            running = child.reply()
        yield running
        child.process.terminate()
        child.process.wait()


def engine_until_signalled(
    scenario: Source,
    set: Settings | None,
    on_ready: Callable[[Engine], object],
    port: int,
    host: str,
    **options: Any,
) -> None:
    """This process becomes the engine, and should exit afterwards."""
    with listen(host, port) as server:
        plan = _plan(scenario, set, server, **options)
        with inside(name_of(scenario)):
            _serve(plan, server, on_ready)


def _plan(
    scenario: Source,
    settings: Settings | None,
    server: socket.socket,
    *,
    secret_file: PathLike,
    group: str | None = None,
    zookeeper: str | None = None,
    advertise: str | None = None,
) -> StationPlan:
    host, port = server.getsockname()[:2]
    if zookeeper and not advertise and host in ("0.0.0.0", "::"):
        raise InputError(f"gateways cannot dial {host}; give this host's name with --advertise")
    secret, place = read_secret(secret_file), os.fspath(Path(secret_file).absolute())
    address = address_of(advertise or host, port)
    return StationPlan(
        deploy(scenario, settings), group, secret, place, address, zookeeper, own_settings(settings)
    )


def _serve_for_parent(parent: Parent, plan: StationPlan, server_fd: int) -> None:
    def on_ready(running: Engine) -> None:
        parent.reply(running)
        asyncio.get_running_loop().add_reader(parent.connection.fileno(), parent.request)  # only its end

    _serve(plan, socket.socket(fileno=server_fd), on_ready)


def _serve(plan: StationPlan, server: socket.socket, on_ready: Callable[[Engine], object]) -> None:
    station = Station(plan)

    async def serve_gateways() -> None:
        await station.start(server)
        on_ready(Engine(plan.address, os.getpid()))

    asyncio.new_event_loop().run_until_complete(run_until_signalled(serve_gateways, station))
