"""Finished runs on disk, a file for each, under the fingerprint of all that went into it."""

import os
import re
import uuid
import warnings
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from tailtwin.model.result import Result

MAX_BYTES = 2**30
_OUR_FILE = re.compile(r"[0-9a-f]{64}-\d+\.json(\.[0-9a-f]{32})?")


class Store:
    """Any number of sweeps may share one. A file that is missing or damaged only means another run."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = user_cache_path("tailtwin") / "runs" if folder is None else Path(folder)
        self._has_written = self._has_failed = False

    def get(self, key: str) -> Result | None:
        try:
            return msgspec.json.decode((self.folder / f"{key}.json").read_bytes(), type=Result)
        except (OSError, msgspec.DecodeError):
            return None

    def put(self, key: str, encoded: bytes) -> None:
        # Not `write_whole`: waiting for the disk would cost more than a short run does.
        draft = self.folder / f"{key}.json.{uuid.uuid4().hex}"
        try:
            if not self._has_written:
                self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(encoded)
            draft.replace(self.folder / f"{key}.json")
            self._has_written = True
        except OSError as error:
            if not self._has_failed:
                warnings.warn(f"runs cannot be kept in {self.folder}: {error.strerror}", stacklevel=1)
            self._has_failed = True

    def trim(self) -> None:
        """Delete the oldest runs beyond the limit."""
        if not self._has_written:
            return
        with (
            suppress(FileNotFoundError),
            os.scandir(self.folder) as entries,
        ):  # Another sweep may be trimming.
            files = [(entry.stat(), entry.path) for entry in entries if _OUR_FILE.fullmatch(entry.name)]
            room_bytes = MAX_BYTES
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                room_bytes -= status.st_size
                if room_bytes < 0:
                    Path(path).unlink()
