"""The services' stores, in memory that all of a host's workers share.

LMDB copies on write and the lock is the kernel's, so a worker that dies leaves neither in a bad state.
"""

import fcntl
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from tailtwin.model.store import Store, version_of

MAX_BYTES = 4 * 2**30


def new_store_memory() -> str:
    """Its path, which is good for as long as this process lives."""
    return f"/proc/{os.getpid()}/fd/{os.memfd_create('tailtwin-store')}"


class SharedStore(Store):
    """It is opened on first use, and so after any fork."""

    def __init__(self, path: str) -> None:
        self._path, self._thread_lock = path, threading.Lock()

    def _read(self, address: bytes) -> bytes:
        with self._transaction(write=False) as transaction:
            return transaction.get(_short(address), b"")

    def _replace(self, address: bytes, version: int, record: bytes) -> bool:
        key = _short(address)
        with self._transaction(write=True) as transaction:
            return version_of(transaction.get(key, b"")) == version and transaction.put(key, record)

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[Any]:
        with self._thread_lock:
            fcntl.flock(self._fd, fcntl.LOCK_EX)
            try:
                with self._database.begin(write=write) as transaction:
                    yield transaction
            finally:
                fcntl.flock(self._fd, fcntl.LOCK_UN)

    @cached_property
    def _fd(self) -> int:
        return os.open(self._path, os.O_RDWR)

    @cached_property
    def _database(self) -> Any:
        import lmdb  # Most workers never need it.

        return lmdb.open(self._path, MAX_BYTES, subdir=False, lock=False, sync=False)


def _short(address: bytes) -> bytes:
    """LMDB's keys end at 511 bytes."""
    return hashlib.blake2b(address, digest_size=32).digest()
