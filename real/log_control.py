"""The log's control plane in ZooKeeper: the cluster's id, its living members, and its terms.

logbook/id              drawn by the first node
logbook/members/NAME    ephemeral; a node that restarts replaces its own
logbook/terms/NUMBER    made once each, by whichever controller comes first
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

import msgspec
from kazoo.exceptions import KazooException, NodeExistsError

from tailtwin.logbook.terms import Member, Term
from tailtwin.model.errors import InputError, inside
from tailtwin.model.logbook import Logbook
from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.real.zookeeper import Listing, Session

_ID, _MEMBERS, _TERMS = "logbook/id", "logbook/members", "logbook/terms"


class ControlPlane:
    cluster: str
    incarnation: int  # higher than any before it

    def __init__(self, settings: Logbook) -> None:
        with inside("logbook.zookeeper"):
            self._session = Session(str(settings.zookeeper), nanoseconds(settings.session) / SECOND)
        self.stop = self._session.stop

    async def start(self) -> None:
        with inside("logbook.zookeeper"):
            await self._session.start()
            await asyncio.to_thread(self._introduce)

    def join(
        self,
        me: Member,
        on_members: Callable[[tuple[Member, ...]], object],
        on_terms: Callable[[list[Term]], object],
    ) -> None:
        def members(listing: Listing) -> None:
            on_members(tuple(msgspec.json.decode(content, type=Member) for content in listing.values()))

        def terms(listing: Listing) -> None:
            on_terms([msgspec.json.decode(content, type=Term) for content in listing.values()])

        self._session.watch(_MEMBERS, members)
        self._session.watch(_TERMS, terms)
        self._session.announce(f"{_MEMBERS}/{me.name}", msgspec.json.encode(me))

    def install(self, term: Term) -> None:
        """If it fails, either another term has that number or the controller will offer it again."""
        self._session.client.create_async(f"{_TERMS}/{term.number:010}", msgspec.json.encode(term))

    def _introduce(self) -> None:
        client = self._session.client
        try:
            with suppress(NodeExistsError):
                client.create(_ID, secrets.token_hex(16).encode(), makepath=True)
            content = client.get(_ID)[0]
            self.cluster, self.incarnation = content.decode(), client.set(_ID, content).version
        except KazooException as error:
            raise InputError(f"ZooKeeper cannot be used: {error!r}") from None
