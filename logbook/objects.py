# cython: boundscheck=True, wraparound=True
"""The state machine of durable objects: which commits succeed, and what they change.

A commit names the snapshot that it read, and is only a proposal. It succeeds unless, since that snapshot, a
commit that succeeded wrote one of the same objects. Every reader works that out for itself.
"""

import cython
import msgspec

from tailtwin.logbook.machine import Machine
from tailtwin.logbook.seqnums import END
from tailtwin.logbook.shelf import Shelf

HORIZON = 0  # the tag of the records at which garbage collection cuts; each holds the seqnum of the last
VERSION_BYTES = 8  # A state is the seqnum of the object's last write, and then its JSON.
_VERDICT = "\0"
_COMMITS_KEPT = 16

# Of an object's JSON: how many bytes are kept at its start and at its end, and what comes between them.
Change = tuple[int, int, bytes]


class Commit(msgspec.Struct, array_like=True):
    snapshot: int  # END for a write that depends on nothing
    changes: dict[str, Change]


_decode_commit = msgspec.msgpack.Decoder(Commit).decode


@cython.locals(old=bytes, new=bytes, head=cython.Py_ssize_t, tail=cython.Py_ssize_t)
def change_between(old: bytes, new: bytes) -> Change:
    head = tail = 0
    shorter = min(len(old), len(new))
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    return head, tail, new[head : len(new) - tail]


def version_of(state: bytes) -> int:
    return int.from_bytes(state[:VERSION_BYTES])


def state_of(seqnum: int, text: bytes) -> bytes:
    return seqnum.to_bytes(VERSION_BYTES) + text


class Objects(Machine):
    def __init__(self, shelf: Shelf) -> None:
        Machine.__init__(self, shelf)
        self._commits: dict[int, Commit] = {}

    async def apply(self, shelf: Shelf, name: str, state: bytes, seqnum: int) -> bytes:
        if not await self.succeeded(shelf, seqnum):
            return state
        head, tail, between = (await self._commit_at(shelf, seqnum)).changes[name]
        return state_of(
            seqnum, state[VERSION_BYTES : VERSION_BYTES + head] + between + state[len(state) - tail :]
        )

    async def compacted(self, shelf: Shelf, name: str, state: bytes, before: int) -> bytes:
        """A deleted object is forgotten once no commit that could conflict with its deletion can succeed."""
        if len(state) != VERSION_BYTES:
            return state
        previous_horizon = int.from_bytes(await shelf.data_at(before))
        return b"" if version_of(state) < previous_horizon else state

    async def succeeded(self, shelf: Shelf, seqnum: int) -> bool:
        """A verdict may hang on a rival's, and so on for as long as contention lasted: hence the stack."""
        verdicts: dict[int, bool] = {}
        undecided = [seqnum]
        if aux := (await shelf.find(None, seqnum, True, False, _VERDICT)).aux:
            return aux == b"y"
        while undecided:
            outcome = await self._judge(shelf, undecided[-1], verdicts)
            if isinstance(outcome, bool):
                shelf.view.remember(undecided[-1], _VERDICT, b"y" if outcome else b"n")
                verdicts[undecided.pop()] = outcome
            else:
                undecided.append(outcome)
        return verdicts[seqnum]

    async def _judge(self, shelf: Shelf, seqnum: int, verdicts: dict[int, bool]) -> bool | int:
        """The verdict, or a rival whose own is needed first."""
        commit = await self._commit_at(shelf, seqnum)
        if commit.snapshot == END:
            return True
        horizon = await shelf.find(HORIZON, commit.snapshot, True)
        while horizon.entry and horizon.seqnum < seqnum:
            if int.from_bytes(horizon.entry.data) > commit.snapshot:
                return False  # It was open for a whole round of garbage collection.
            horizon = await shelf.find(HORIZON, horizon.seqnum + 1, True)
        for name in commit.changes:
            is_partly_trimmed = commit.snapshot < shelf.floor
            if (
                is_partly_trimmed
                and version_of((await self.checkpoint(shelf, name, seqnum)).state) >= commit.snapshot
            ):
                return False
            rival = await shelf.find(name, commit.snapshot, True, False, _VERDICT)
            while rival.seqnum < seqnum:
                if rival.aux is None and rival.seqnum not in verdicts:
                    return rival.seqnum
                if verdicts.get(rival.seqnum, rival.aux == b"y"):
                    return False
                rival = await shelf.find(name, rival.seqnum + 1, True, False, _VERDICT)
        return True

    async def _commit_at(self, shelf: Shelf, seqnum: int) -> Commit:
        """A commit of many objects would otherwise be decoded for each of them."""
        commit = self._commits.get(seqnum)
        if commit is None:
            commit = _decode_commit(await shelf.data_at(seqnum))
            if len(self._commits) >= _COMMITS_KEPT:
                self._commits.clear()
            self._commits[seqnum] = commit
        return commit
