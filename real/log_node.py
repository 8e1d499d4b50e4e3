"""A live process of the log: every role on one machine, or some of them in a cluster."""

import asyncio
import pickle
import secrets
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from os import getpid
from typing import TYPE_CHECKING, Any, get_args

from tailtwin.logbook.cache import Cache
from tailtwin.logbook.index import Index
from tailtwin.logbook.node import Node
from tailtwin.logbook.soloist import EMBEDDED
from tailtwin.logbook.terms import Member, Role
from tailtwin.model.deployment import Deployment
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.logbook import Logbook
from tailtwin.model.reading import Settings, Source, deploy, name_of
from tailtwin.model.units import size_bytes
from tailtwin.real.keeper import Keeper
from tailtwin.real.listening import listen
from tailtwin.real.log_cutter import Cutter
from tailtwin.real.log_disk import JOURNALS, FileDisk, Folder
from tailtwin.real.log_host import LiveHost
from tailtwin.real.log_peers import Peers
from tailtwin.real.nodes import invoke
from tailtwin.real.status import LogStatus
from tailtwin.real.swapping import Swapper

if TYPE_CHECKING:
    from tailtwin.real.log_control import ControlPlane

STANDALONE_ROLES = [role for role in get_args(Role) if role != "engine"]


class LiveNode:
    """One that only has an engine `cuts` nothing, and so has no policy to swap."""

    log_id: str  # drawn when the log was made

    def __init__(self, host: LiveHost, settings: Logbook, cut: Any, cuts: bool = True) -> None:
        self._host, self._settings = host, settings
        self._control: ControlPlane | None = None
        self._cutter = Cutter(cut)
        self._keeper = Keeper(nullcontext(), {"cut": self._cutter} if cuts else {}, {"cut": cut})

    async def start(self, roles: Sequence[Role], memory: tuple[Index, Cache] | None = None) -> Node:
        try:
            if self._settings.zookeeper is None:
                folder = Folder(str(self._settings.dir), None, ["storage"])
                self.log_id = folder.name
                self._open(EMBEDDED, folder, memory, lambda term: None)
            else:
                await self._join(roles, memory)
        except OSError as error:
            raise InputError(
                f"{error.filename or self._settings.dir}: cannot be used: {error.strerror}"
            ) from None
        return self.node

    async def stop(self) -> None:
        if self._control:
            await self._control.stop()

    async def ask_keeper(self, method: str, *arguments: Any) -> Any:
        return await invoke(self._keeper, method, arguments)

    def status(self) -> LogStatus:
        node = self.node
        term = node.terms[-1] if node.terms else None
        journal = node.storage.journal if node.storage else None
        return LogStatus(
            name=self._host.name,
            pid=getpid(),
            term=len(node.terms),
            members=[member.name for member in term.members] if term else [],
            journal_bytes=sum(journal.sizes.values()) if journal else 0,
            index_bytes=node.engine.index.used_bytes if node.engine else 0,
            trouble=journal.trouble if journal else None,
        )

    def _open(
        self, me: Member, folder: Any, memory: tuple[Index, Cache] | None, install: Callable[[Any], object]
    ) -> None:
        def disk_of(role: str) -> FileDisk:
            aside = self._host.switchboard.sync_aside if role == "storage" else None
            return FileDisk(folder.path / role, size_bytes(self._settings.segment), aside)

        self._host.name = me.name
        self._host.receive = lambda sender, message: self.node.receive(sender, message)
        self.node = Node(self._host, me, self._settings, self._cutter.pace, disk_of, memory, install)
        self._host.receive = self.node.receive

    async def _join(self, roles: Sequence[Role], memory: tuple[Index, Cache] | None) -> None:
        from tailtwin.real.log_control import ControlPlane  # An embedded log starts sooner without kazoo.

        host, settings = self._host, self._settings
        self._control = control = ControlPlane(settings)
        await control.start()
        self.log_id = control.cluster
        kept: list[str] = [role for role in roles if role in JOURNALS]
        folder = Folder(str(settings.dir), control.cluster, kept) if kept else None
        name = folder.name if folder else f"{roles[0]}-{secrets.token_hex(6)}"
        with inside("logbook.host"):
            server = listen(settings.host, 0)
        me = Member(name, control.incarnation, tuple(roles), f"{settings.host}:{server.getsockname()[1]}")
        peers = Peers(control.cluster, name, lambda *mail: host.soon(partial(self.node.receive, *mail)))
        host.send_afar = peers.send
        self._open(me, folder, memory, control.install)
        await peers.serve(server)

        def on_members(members: tuple[Member, ...]) -> None:
            peers.learn_members(members)
            host.soon(partial(self.node.learn_members, members))

        control.join(me, on_members, lambda terms: host.soon(partial(self.node.learn_terms, terms)))


def log_node(
    scenario: Source,
    roles: Sequence[str],
    set: Settings | None = None,
    *,
    control: str | None = None,
    on_ready: Callable[[LogStatus], object] = lambda status: None,
) -> None:
    """This process becomes a node of the scenario's cluster until it is signalled, and should then exit."""
    from tailtwin.real.control import serve_control
    from tailtwin.real.serving import control_socket

    deployment = deploy(scenario, set)
    with inside(name_of(scenario)), ExitStack() as stack:
        settings, chosen = _checked(deployment, roles)
        commands = None if control is None else stack.enter_context(control_socket(control))
        host = LiveHost("block", "0s")
        node = LiveNode(host, settings, deployment.cut)

        async def ask_keepers(*question: Any) -> list[Any]:
            return [await node.ask_keeper(*question)]

        async def swap(order: str) -> Any:
            if pickle.loads(bytes.fromhex(order)).guard:
                raise InputError("a node of the log sees no requests, so it cannot keep a guard")
            return await swapper.swap_pickled(order)

        async def no_totals(goals: Any) -> Any:
            raise AssertionError("only a guard asks for them")

        swapper = Swapper(deployment, host.now_ns, ask_keepers, no_totals)

        async def run() -> None:
            signalled = asyncio.Event()
            for number in (signal.SIGTERM, signal.SIGINT):
                host.loop.add_signal_handler(number, signalled.set)
            await node.start(chosen)
            if commands is not None:
                await serve_control(commands, {"describe": swapper.describe, "swap": swap})
            on_ready(node.status())
            await signalled.wait()
            await node.stop()

        host.loop.run_until_complete(run())


def _checked(deployment: Deployment, roles: Sequence[str]) -> tuple[Logbook, list[Role]]:
    """Every such node also stands for controller."""
    settings = deployment.scenario.logbook
    for role in roles:
        if role not in STANDALONE_ROLES:
            raise unknown("role", role, STANDALONE_ROLES)
    if settings is None or settings.zookeeper is None:
        raise InputError('logbook.zookeeper: a node of a cluster needs it, as "host:port/path"')
    if settings.dir is None and any(role in JOURNALS for role in roles):
        raise InputError("logbook.dir: a storage node or a sequencer needs a folder of its own")
    return settings, [role for role in STANDALONE_ROLES if role in roles or role == "controller"]
