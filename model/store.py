"""The services' stores: values with versions, written by compare and swap."""

import pickle
from typing import Any

MAX_VALUE_BYTES = 16 * 2**20
VERSION_BYTES = 8


class Store:
    """This one is a dict. Values are kept as bytes, so a handler never shares an object with another."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}

    def get(self, service: str, key: str | bytes) -> tuple[Any, int]:
        record = self._read(_address(service, key))
        return (pickle.loads(record[VERSION_BYTES:]) if record else None), version_of(record)

    def set(self, service: str, key: str | bytes, value: Any, version: int) -> bool:
        if not isinstance(version, int) or not 0 <= version < 2**63:
            raise TypeError(f"the version must be one that db_get gave, not {version!r}")
        pickled = pickle.dumps(value)
        if len(pickled) > MAX_VALUE_BYTES:
            raise ValueError("a stored value is over the limit of 16 MB")
        return self._replace(_address(service, key), version, (version + 1).to_bytes(VERSION_BYTES) + pickled)

    def _read(self, address: bytes) -> bytes:
        return self._records.get(address, b"")

    def _replace(self, address: bytes, version: int, record: bytes) -> bool:
        if version_of(self._read(address)) != version:
            return False
        self._records[address] = record
        return True


def version_of(record: bytes) -> int:
    """0 for no record at all."""
    return int.from_bytes(record[:VERSION_BYTES])


def _address(service: str, key: str | bytes) -> bytes:
    if not isinstance(key, str | bytes):
        raise TypeError(f"a key must be str or bytes, not {type(key).__name__}")
    return f"{len(service)}:{service}".encode() + (key.encode() if isinstance(key, str) else key)
