"""Where a tape is kept: beside the file that names it, or else for as long as this process lives."""

import shutil
import tempfile
import uuid
from functools import cache
from pathlib import Path

from tailtwin.model.errors import InputError
from tailtwin.model.files import writing_whole
from tailtwin.model.tape import SUFFIX, Tape


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tailtwin-")


def stash(tape: Tape) -> Path:
    path = Path(_folder().name, uuid.uuid4().hex + SUFFIX)
    try:
        with path.open("wb") as file:
            tape.save(file)
    except OSError as error:
        raise InputError(f"{path.parent}: cannot be written: {error.strerror}; set TMPDIR") from None
    return path


def keep_beside(stashed: Path, owner: Path) -> Path:
    with stashed.open("rb") as source, writing_whole(path := beside(owner)) as target:
        shutil.copyfileobj(source, target)
    return path


def beside(owner: Path) -> Path:
    """`app.toml` has `app.calls.npz`. The result `app.json` has `app.json.calls.npz`, apart from it."""
    return owner.parent / (owner.name.removesuffix(".toml") + SUFFIX)
