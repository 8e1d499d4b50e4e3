"""A node's folder: its lock, what it says of whose it is, and the files of its journals."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import msgspec

from tailtwin.model.errors import InputError

FORMAT = 1
LOCK_PATIENCE_S = 2  # A process that was killed a moment ago may not have let go yet.
OPEN_FILES = 64
MAX_RESERVED_BYTES = 2**20
LONE_BYTES = 2048  # Syncs this small are done in line, which saves a lone append two wake-ups.
JOURNALS = ("storage", "sequencer")

Done = Callable[[OSError | None], object]


class _Label(msgspec.Struct):
    format: int
    name: str
    cluster: str | None  # an embedded log has none
    roles: list[str]


class Folder:
    """It stays locked for as long as the process lives."""

    def __init__(self, path: str, cluster: str | None, roles: list[str]) -> None:
        self.path = Path(path)
        label_file = self.path / "logbook.json"
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self._lock()
            if not label_file.exists():
                self._label(label_file, _Label(FORMAT, f"{roles[0]}-{secrets.token_hex(6)}", cluster, roles))
            label = msgspec.json.decode(label_file.read_bytes(), type=_Label)
        except OSError as error:
            raise InputError(f"logbook.dir: {path} cannot be used: {error.strerror}") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{label_file}: is damaged: {error}") from None
        if label.format != FORMAT:
            raise InputError(
                f"{label_file}: its format is version {label.format}; this release reads version {FORMAT}"
            )
        if label.cluster != cluster:
            owner = (
                "another cluster"
                if label.cluster and cluster
                else "a cluster"
                if label.cluster
                else "an embedded log"
            )
            raise InputError(f"logbook.dir: {path} belongs to {owner}")
        if label.roles != roles:
            raise InputError(f"logbook.dir: {path} belongs to a node with the roles {', '.join(label.roles)}")
        self.name = label.name

    def _lock(self) -> None:
        fd, deadline_s = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY), time.monotonic() + LOCK_PATIENCE_S
        while True:
            try:
                return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline_s:
                    raise InputError(f"logbook.dir: {self.path} is in use by another engine") from None
                time.sleep(0.02)

    def _label(self, file: Path, label: _Label) -> None:
        for role in filter(JOURNALS.__contains__, label.roles):
            (self.path / role).mkdir(exist_ok=True)
        draft = file.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(label) + b"\n")
        _sync(draft)
        draft.replace(file)
        _sync(self.path)
        _sync(self.path.parent)


class FileDisk:
    """A `logbook.host.Disk`. With `sync_aside`, the next batch is made ready while a large one is synced."""

    def __init__(
        self, path: Path, segment_bytes: int, sync_aside: Callable[[int, Done], object] | None = None
    ) -> None:
        self._path, self._sync_aside = path, sync_aside
        self._zeros = bytes(min(MAX_RESERVED_BYTES, segment_bytes // 8))
        self._unsynced_bytes = self._last_synced_bytes = 0
        self._fds: dict[int, int] = {}  # the last used is last
        self._reserved = (0, 0)  # a file, and how far it has room

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        while self._fds:
            os.close(self._fds.popitem()[1])

    def segments(self) -> list[int]:
        if not self._path.is_dir():
            raise InputError(f"{self._path}: this folder of the journal is missing")
        return sorted(int(file.stem) for file in self._path.glob("[0-9]" * 10 + ".journal"))

    def name(self, segment: int) -> str:
        return f"{self._path}/{segment:010}.journal"

    def read(self, segment: int, offset: int = 0, size_bytes: int | None = None) -> bytes:
        fd = self._fd(segment)
        return os.pread(fd, os.fstat(fd).st_size if size_bytes is None else size_bytes, offset)

    def write(self, segment: int, offset: int, content: bytes) -> None:
        fd = self._fd(segment, 0 if offset else os.O_CREAT)
        if not offset:
            _sync(self._path)
        elif (segment, offset + len(content)) > self._reserved:
            # A sync of blocks that the file has already is a third quicker: the file system logs nothing.
            end = offset + len(content)
            self._reserved = segment, end + os.pwrite(fd, self._zeros, end)
        self._unsynced_bytes += len(content)
        written_bytes = os.pwrite(fd, content, offset)
        while written_bytes < len(content):
            written_bytes += os.pwrite(fd, content[written_bytes:], offset + written_bytes)

    def sync(self, segment: int, done: Done) -> None:
        is_busy = max(self._unsynced_bytes, self._last_synced_bytes) > LONE_BYTES
        self._last_synced_bytes, self._unsynced_bytes = self._unsynced_bytes, 0
        try:
            if is_busy and self._sync_aside:
                self._sync_aside(self._fd(segment), done)
                return
            os.fdatasync(self._fd(segment))
        except OSError as error:
            done(error)
        else:
            done(None)

    def truncate(self, segment: int, size_bytes: int) -> None:
        os.ftruncate(self._fd(segment), size_bytes)
        os.fsync(self._fd(segment))

    def remove(self, segment: int) -> None:
        if segment in self._fds:
            os.close(self._fds.pop(segment))
        Path(self.name(segment)).unlink()
        _sync(self._path)

    def _fd(self, segment: int, flags: int = 0) -> int:
        fd = self._fds.pop(segment, None)
        if fd is None:
            if len(self._fds) == OPEN_FILES:
                os.close(self._fds.pop(next(iter(self._fds))))
            fd = os.open(self.name(segment), os.O_RDWR | flags, 0o600)
        self._fds[segment] = fd
        return fd


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
