"""The journal on real files, and the index and the cache against plain Python."""

import sqlite3
from bisect import bisect_left
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailtwin import InputError
from tailtwin.logbook.archive import BLOCKS_WEIGHED_AT_ONCE, Archive
from tailtwin.logbook.cache import Cache
from tailtwin.logbook.database import Sqlite
from tailtwin.logbook.index import Index
from tailtwin.logbook.journal import Journal
from tailtwin.logbook.messages import Entry, Floor
from tailtwin.logbook.seqnums import first_seqnum
from tailtwin.real.log_disk import FileDisk, Folder

HOST = SimpleNamespace(soon=lambda callback: callback())
FRAMES = [bytes([letter]) * 300 for letter in b"abcdefghij"]


def opened(folder):
    journal = Journal(HOST, FileDisk(folder, 1024), 1024, print)
    return journal, [content for _, _, content in journal.recover()]


@pytest.fixture
def files(tmp_path):
    journal, _ = opened(tmp_path)
    for frame in FRAMES:
        journal.append(frame)
        journal.when_durable(lambda: None)
    return sorted(tmp_path.iterdir())


def test_a_torn_last_write_is_dropped(tmp_path, files):
    assert opened(tmp_path)[1] == FRAMES
    files[-1].write_bytes(files[-1].read_bytes().rstrip(b"\0")[:-100])
    assert opened(tmp_path)[1] == FRAMES[:-1]


@pytest.mark.parametrize(
    ("which", "change", "message"),
    [
        (0, lambda content: content.replace(b"bbb", b"bxb", 1), "checksum fails"),
        (-1, lambda content: content.replace(b"iii", b"ixi", 1), "checksum fails"),
        (0, lambda content: content[: content.index(b"ccc") + 300], "not as long as it was written"),
        (0, lambda content: content[:8] + b"\x09" + content[9:], "format is version 9"),
        (0, None, "is missing"),
        (1, None, "is missing"),
    ],
)
def test_damage_is_named_and_nothing_is_changed(tmp_path, files, which, change, message):
    files[which].write_bytes(change(files[which].read_bytes())) if change else files[which].unlink()
    before = {file: file.read_bytes().rstrip(b"\0") for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        opened(tmp_path)
    assert {file: file.read_bytes().rstrip(b"\0") for file in tmp_path.iterdir()} == before


def test_dead_files_behind_many_living_ones_are_reclaimed_while_trims_go_on(tmp_path):
    archive = Archive(Journal(HOST, FileDisk(tmp_path, 1024), 1024, print))
    shard, kept = archive.shard((1, 0, 0)), BLOCKS_WEIGHED_AT_ONCE + 1
    for number in range(3 * kept):
        archive.store(shard, [Entry("kept" if number < kept else "dead", (), bytes(1024))])
        archive.order(shard, (number, 1, 1 + number))
        archive.journal.when_durable(lambda: None)
    for floor in range(1000, 1010 + kept):
        archive.trim([Floor("dead", floor, floor)])
        archive.reclaim()
    assert len(list(tmp_path.iterdir())) < 2 * kept
    assert [entry.book for _, entry in archive.read_from(shard, 0)].count("kept") == kept


def test_a_floor_outlives_the_file_that_it_was_written_to(tmp_path):
    for run in range(3):
        archive = Archive(Journal(HOST, FileDisk(tmp_path, 1024), 1024, print))
        assert run == 0 or archive.floors.of("early") == Floor("early", 5, 6)
        archive.trim([Floor("early", 5, 6)])
        first = archive.journal.oldest
        for floor in range(1000 * run, 1000 * run + 100):
            archive.trim([Floor("busy", floor, floor)])
            archive.journal.when_durable(lambda: None)
            archive.reclaim()
        assert archive.journal.oldest > first


def test_a_database_is_the_first_logs_that_writes_to_it():
    database = Sqlite(sqlite3.connect(":memory:"))
    assert database.claim("idle") and database.claim("ours")
    database.write("book", [("table", "key", "1")], first_seqnum(1))
    assert not database.claim("idle") and database.claim("ours")


def test_a_folder_of_a_cluster_is_not_opened_as_an_embedded_log(tmp_path):
    (tmp_path / "logbook.json").write_text('{"format": 1, "name": "a", "cluster": "c", "roles": ["storage"]}')
    with pytest.raises(InputError, match="belongs to a cluster"):
        Folder(str(tmp_path), None, ["storage"])


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sets(st.sampled_from([1, "1", 2**64 - 1])), st.integers(0, 9))
    )
)
def test_the_index_finds_what_a_list_would(steps):
    memory = bytearray()
    index, rows, floors = Index(lambda size: memory.extend(bytes(size - len(memory))) or memory), {}, {}
    index.clear()
    index.begin_term(1)
    index.open(start := first_seqnum(1), True)
    for seqnum, (book, tags, back) in enumerate(steps * 5, start):
        index.add(seqnum, 0, book, tuple(tags))
        for tag in (None, *tags):
            rows.setdefault((book, tag), []).append(seqnum)
        if back > 7:
            floors[book] = max(floors.get(book, 0), seqnum - back)
            index.trim(book, seqnum - back, seqnum)
        for (book, tag), row in rows.items():
            kept = [0, *[number for number in row if number >= floors.get(book, 0)], 0]
            place = bisect_left(kept, seqnum - back, 1, len(kept) - 1)
            assert index.find(book, tag, seqnum - back, True, 0)[0] == kept[place]
            assert index.find(book, tag, seqnum - back, False, 0)[0] == kept[place - 1]


@given(st.lists(st.tuples(st.integers(1, 20), st.sampled_from(["", "aux"]), st.integers(0, 900))))
def test_the_cache_may_forget_but_never_gives_an_older_value(puts):
    cache, latest = Cache(bytearray(4096)), {}
    for number, (seqnum, name, size) in enumerate(puts):
        latest[seqnum, name] = bytes([number % 256]) * size
        cache.put(seqnum, name, latest[seqnum, name])
        assert cache.get(seqnum, name) == latest[seqnum, name]
        assert all(cache.get(*key) in (None, value) for key, value in latest.items())
