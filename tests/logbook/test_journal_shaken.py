"""Whatever is done to a journal's files, it gives back what was written or names the damage."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from shaking import damaged, examples

from tailtwin import InputError
from tailtwin.logbook.journal import Journal
from tailtwin.real.log_disk import FileDisk

SEGMENT_BYTES = 256
BATCHES = st.lists(
    st.lists(st.binary(min_size=1, max_size=90), min_size=1, max_size=3), min_size=1, max_size=5
)


def reopened(folder, *batches):
    """What it had, before each batch is appended and synced."""
    host = SimpleNamespace(soon=lambda callback: callback())
    journal = Journal(host, FileDisk(folder, SEGMENT_BYTES), SEGMENT_BYTES, print)
    frames = [content for _, _, content in journal.recover()]
    for batch in batches:
        for frame in batch:
            journal.append(frame)
        journal.when_durable(lambda: None)
    return frames


@examples(40)
@given(BATCHES, st.data())
def test_only_the_end_of_the_last_file_is_ever_lost_unnoticed(tmp_path_factory, batches, data):
    reopened(folder := tmp_path_factory.mktemp("journal"), *batches)
    written, files = [frame for batch in batches for frame in batch], sorted(folder.iterdir())
    file = data.draw(st.sampled_from(files))
    file.write_bytes(data.draw(damaged(file.read_bytes())))
    before = [file.read_bytes() for file in files]
    try:
        kept = reopened(folder, [b"more"])
    except InputError:
        assert [file.read_bytes() for file in files] == before
    else:
        assert kept == (written[: len(kept)] if file == files[-1] else written)
        assert reopened(folder) == [*kept, b"more"]
