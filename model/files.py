"""Reading and writing whole files."""

import os
import shutil
import tomllib
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from tailtwin.model.errors import InputError

MAX_TEXT_BYTES = 64 * 2**20


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
        if len(content) > MAX_TEXT_BYTES:
            raise InputError(f"is over the limit of {MAX_TEXT_BYTES >> 20} MB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError("is nested too deeply") from None


def check_writable(path: str | os.PathLike[str]) -> None:
    """For a file that comes at the end of long work."""
    target = Path(os.path.realpath(path))
    if os.path.exists(target) and not target.is_file():  # noqa: PTH110 (never raises)
        raise InputError(f"{path}: cannot be written: it is not a regular file")
    if not os.path.isdir(target.parent):  # noqa: PTH112 (never raises)
        raise InputError(f"{path}: cannot be written: there is no such folder")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: cannot be written: its folder is read-only")


def check_outputs(
    outputs: Iterable[str | os.PathLike[str] | None], read: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Each can be written, and takes the place of no other and of no file that is `read`."""
    inputs = set(filter(os.path.isfile, map(os.path.realpath, read)))
    targets = set()
    for path in (path for path in outputs if path is not None):
        if (target := os.path.realpath(path)) in inputs:
            raise InputError(f"{path}: is being read; name another file to write")
        if target in targets:
            raise InputError(f"{path}: is named for two outputs; give each a file of its own")
        check_writable(path)
        targets.add(target)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write all of `content` or, on any failure, leave the file as it was."""
    with writing_whole(path) as file:
        file.write(content)


@contextmanager
def writing_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            try:
                with suppress(OSError):  # A private file stays so. A new one has no mode to keep.
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
