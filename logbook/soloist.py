"""The sequencer of an embedded log, which needs no control plane and keeps no metalog.

Each run is a term with one shard, whose order is that of its ids. So the journal alone says how each term
ended, and an append needs one sync and not two.
"""

from tailtwin.logbook.archive import Archive
from tailtwin.logbook.host import Host
from tailtwin.logbook.messages import Cut, Progress
from tailtwin.logbook.role import Role
from tailtwin.logbook.seqnums import first_seqnum
from tailtwin.logbook.terms import Layout, Member, Term, plan_term

EMBEDDED = Member("embedded", 1, ("engine", "storage", "sequencer"))


class Soloist(Role):
    def __init__(self, host: Host) -> None:
        super().__init__(host, EMBEDDED)
        self._ordered = 0
        self.handlers = {Progress: self._on_progress}

    def _on_progress(self, sender: str, progress: Progress) -> None:
        ordered, stored = self._ordered, progress.shards[0][1]
        if stored > ordered:
            self._ordered = stored
            self.host.send(sender, _cut(progress.term, ordered, stored))


def terms_of(archive: Archive) -> list[Term]:
    """Those of the earlier runs, and one for this."""
    shards = {stream[0]: shard for stream, shard in archive.shards.items() if shard.received}
    layout, terms = Layout(1, 1, 1), []
    endings: tuple[Cut, ...] = ()
    for number in range(1, max(shards, default=0) + 1):
        terms.append(plan_term(number, layout, (Member(EMBEDDED.name, 0, EMBEDDED.roles),), endings))
        shard = shards.get(number)
        endings = (_cut(number, shard.ordered, shard.received) if shard else _cut(number, 0, 0),)
    return [*terms, plan_term(len(terms) + 1, layout, (EMBEDDED,), endings)]


def _cut(term: int, ordered: int, stored: int) -> Cut:
    first = first_seqnum(term)
    runs = [(ordered, stored - ordered, first + ordered)] if stored > ordered else []
    return Cut(term, 0, stored, first + stored, [stored], [runs])
