"""Times the journal's own writes and syncs on this host's disk."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tailtwin.model.errors import InputError
from tailtwin.model.logbook import Logbook
from tailtwin.model.units import size_bytes
from tailtwin.real.log_disk import FileDisk

GAP_S = 0.001  # A disk that is kept busy answers sooner than a lone append finds it to.


def syncs_ns(batch_bytes: int, count: int) -> list[int]:
    """How long each of `count` batches takes to be durable, in the temporary folder."""

    def check(error: OSError | None) -> None:
        if error:
            raise error

    times_ns, batch = [], b"\xff" * batch_bytes
    try:
        with (
            TemporaryDirectory(prefix="tailtwin-") as folder,
            FileDisk(Path(folder), size_bytes(Logbook().segment)) as disk,
        ):
            for number in range(count + 1):
                time.sleep(GAP_S)
                began_ns = time.monotonic_ns()
                disk.write(1, number * batch_bytes, batch)
                disk.sync(1, check)
                times_ns.append(time.monotonic_ns() - began_ns)
    except OSError as error:
        raise InputError(f"the disk cannot be timed: {error}") from None
    return times_ns[1:]  # The first made the file.
