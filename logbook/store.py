# cython: boundscheck=True, wraparound=True
"""`ctx.store`: named JSON objects, with snapshot-isolated transactions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cython
import msgspec

from tailtwin.logbook.arguments import as_json, as_name
from tailtwin.logbook.errors import Expired
from tailtwin.logbook.objects import VERSION_BYTES, Commit, Objects, change_between, state_of
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Retrimmed, Shelf, encode
from tailtwin.logbook.workflow import Workflow

BOOK = "store"

Object = dict[str, Any]
_decode = msgspec.json.Decoder().decode


@cython.cclass
class Transaction:
    """Reads see one snapshot, and its own writes. It needs no ending unless it is to be committed."""

    def __init__(
        self, objects: Objects, snapshot: int, readonly: bool, workflow: Workflow | None = None
    ) -> None:
        self._objects, self._snapshot, self._readonly, self._workflow = objects, snapshot, readonly, workflow
        self._read: dict[str, bytes] = {}
        self._written: dict[str, bytes] = {}
        self._has_ended = False

    async def get(self, name: str) -> Object:
        """A copy of the object; `{}` if it is new."""
        name = as_name(name, "an object's name")
        text = self._written.get(name)
        if text is None:
            state = self._objects.state_at_hand(name, self._snapshot)
            if state is None:
                state = await self._objects.state(name, self._snapshot)
            elif pause := self._objects.shelf.port.after_direct_read():
                await pause
            text = self._read[name] = state[VERSION_BYTES:]
        return _decode(text) if text else {}

    def put(self, name: str, value: Object) -> None:
        if self._readonly or self._has_ended:
            raise RuntimeError(f"the transaction {'is read-only' if self._readonly else 'has ended'}")
        if not isinstance(value, dict):
            raise TypeError(f"an object is a dict, not {type(value).__name__}")
        self._written[as_name(name, "an object's name")] = as_json(value, "an object") if value else b""

    def delete(self, name: str) -> None:
        self.put(name, {})

    def abort(self) -> None:
        self._has_ended = True

    async def commit(self) -> bool:
        """Return whether it succeeded. It fails if another has written one of its objects meanwhile."""
        if self._has_ended:
            raise RuntimeError("the transaction has ended")
        self._has_ended = True
        if not self._written:
            return True
        if self._workflow is None:
            return await self._propose()
        # Two copies of a workflow propose from the same snapshot, so the second conflicts with the first.
        return await self._workflow.step(
            f"commit:{self._snapshot}", partial(self._propose, f"\0\0{self._snapshot}")
        )

    async def _propose(self, *identity: str) -> bool:
        shelf = self._objects.shelf
        changes = {
            name: change_between(self._read.get(name, b""), text) for name, text in self._written.items()
        }
        seqnum = await shelf.append((*changes, *identity), encode(Commit(self._snapshot, changes)))
        for tag in identity:
            seqnum = (await shelf.find(tag, 0, True, False)).seqnum
        succeeded = None
        while succeeded is None and self._snapshot != END:
            await shelf.end()
            if seqnum < shelf.floor:
                raise Expired("the commit was collected before its outcome could be read")
            try:
                succeeded = await self._objects.succeeded(shelf.pinned(), seqnum)
            except Retrimmed:
                continue
        for name, text in self._written.items() if succeeded is not False else ():
            shelf.view.remember(seqnum, name, state_of(seqnum, text))
        shelf.port.share_aux()
        return succeeded is not False


@cython.cclass
class Store:
    def __init__(self, shelf: Shelf, workflow: Callable[[str], Workflow | None]) -> None:
        self._objects = Objects(shelf.sibling(BOOK))
        self._workflow = workflow

    async def transaction(self, readonly: bool = False) -> Transaction:
        workflow = self._workflow("ctx.store")
        if workflow is None:
            return Transaction(self._objects, await self._objects.shelf.end(), readonly)
        # The two books share one order, so the step's own place can be the snapshot.
        step = await workflow.record(workflow.key("snapshot"), None)
        return Transaction(self._objects, step.seqnum, readonly, workflow)

    async def get(self, name: str) -> Object:
        """The object as it is now."""
        if self._workflow("ctx.store"):
            return await (await self.transaction(readonly=True)).get(name)
        return await Transaction(self._objects, END, True).get(name)

    async def put(self, name: str, value: Object) -> None:
        """Replace the object, whatever it is now."""
        if self._workflow("ctx.store"):
            await self.update(name, lambda old: value)
        else:
            transaction = Transaction(self._objects, END, False)
            transaction.put(name, value)
            await transaction.commit()

    async def update(self, name: str, change: Callable[[Object], Object]) -> Object:
        """Replace the object with `change` of it, trying until that commits. Return the new object."""
        while True:
            transaction = await self.transaction()
            value = change(await transaction.get(name))
            transaction.put(name, value)
            if await transaction.commit():
                return value
