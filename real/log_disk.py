"""A node's folder: its lock, what it says of whose it is, and the files of its journals."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from tailtwin.model.errors import InputError

FORMAT = 1
LOCK_PATIENCE_S = 2  # A process that was killed a moment ago may not have let go yet.
OPEN_FILES = 64
# A sync that does not have to change the file's length is a third quicker.
RESERVED_BYTES = 256 * 1024
JOURNALS = ("storage", "sequencer")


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

    def disk(self, role: str) -> "FileDisk":
        return FileDisk(self.path / role)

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
    """A `logbook.host.Disk`. A sync blocks: a thread for it would add two wake-ups to every append."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fds: dict[int, int] = {}  # the last used is last
        self._reserved = (0, 0)  # a file, and how far it has room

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
            os.posix_fallocate(fd, offset, len(content) + RESERVED_BYTES)
            self._reserved = segment, offset + len(content) + RESERVED_BYTES
        written_bytes = os.pwrite(fd, content, offset)
        while written_bytes < len(content):
            written_bytes += os.pwrite(fd, content[written_bytes:], offset + written_bytes)

    def sync(self, segment: int, done: Callable[[OSError | None], object]) -> None:
        try:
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
