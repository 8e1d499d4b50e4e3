"""In a checkout, a compiled module sits beside its source and is imported in its place.

So that an old build can never hide an edit, the build records what it compiled and the import checks it.
An installed package has no such record, and no check.
"""

import json
import zlib
from pathlib import Path

_RECORD = Path(__file__).resolve().with_name("_built.json")
_CHECKOUT = _RECORD.parent.parent


def _checksum(source: Path) -> int | None:
    return zlib.crc32(source.read_bytes()) if source.exists() else None


def record(sources: list[Path]) -> None:
    _RECORD.write_text(json.dumps({str(source): _checksum(_CHECKOUT / source) for source in sources}))


def check() -> None:
    if _RECORD.exists():
        for source, checksum in json.loads(_RECORD.read_text()).items():
            if _checksum(_CHECKOUT / source) != checksum:
                raise ImportError(f"{source} has changed since it was compiled: run `make build`")
