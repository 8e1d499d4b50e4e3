# cython: boundscheck=True, wraparound=True
"""The journal: checksummed frames in numbered, append-only files, which are reclaimed oldest first.

A file begins with `TTJOURNL`, the format's version and the length of the file before it. A frame is a mark,
a checksum, a length, how much of the file was durable when the frame was made, the oldest file that was
still needed then, and its content. The checksum is a CRC-32 of the content, seeded with the other fields and
the frame's place, so bytes from anywhere else never pass. A bad frame is a torn write if nothing after it
says that it had been durable; otherwise it is damage, and the journal is not opened.
"""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

import cython
from zlib_ng.zlib_ng import crc32

from tailtwin.logbook.host import Disk, Host
from tailtwin.model.errors import InputError

FORMAT = 2
WRITE_BEHIND_NS = 1_000_000
_STIR = cython.declare(cython.uint, 0x9E3779B1)
_SIGNATURE = b"TTJOURNL"
_MARK = b"\xf7\x4a"
_OPENING = struct.Struct("<8sII")
_HEAD = struct.Struct("<2sIIII")
FRAME_BYTES = _HEAD.size
_pack_head, _unpack_head = _HEAD.pack, _HEAD.unpack_from


class Damaged(InputError):
    """What was once durable is no longer as it was written."""


class _Part:
    """The end of a file, which is not durable yet."""

    def __init__(self, segment: int, offset: int, content: bytes = b"") -> None:
        self.segment, self.offset, self.content = segment, offset, bytearray(content)
        self.written_bytes = 0


class Journal:
    """Go through `recover` first. `on_trouble` hears why the disk fails, and `None` once it works again."""

    def __init__(
        self, host: Host, disk: Disk, segment_bytes: int, on_trouble: Callable[[str | None], object]
    ) -> None:
        self.segment_bytes = segment_bytes
        self.sizes: dict[int, int] = {}  # of each file that is still needed, oldest first
        self.segment = self.oldest = 1
        self.trouble: str | None = None
        self._host, self._disk, self._on_trouble = host, disk, on_trouble
        self._parts: list[_Part] = []  # The last is of `segment`.
        self._waiting: deque[tuple[int, int, Callable[[], object]]] = deque()
        self._busy = self._is_behind = False

    def recover(self) -> Iterator[tuple[int, int, bytes]]:
        """Every frame that is kept, as its file, its offset and its content."""
        segments = self._disk.segments()
        for segment in segments:
            yield from self._recover_file(segment, is_last=segment == segments[-1])
        if not self.sizes:
            self._begin_file(segments[-1] if segments else 1)
        elif self.oldest not in self.sizes:
            raise Damaged(f"{self._disk.name(self.oldest)}: this file of the journal is missing")
        else:
            self.segment = max(self.sizes)
            self._parts.append(_Part(self.segment, self.sizes[self.segment]))
        for segment in range(min(self.sizes), self.oldest):
            del self.sizes[segment]
            self._disk.remove(segment)

    @cython.locals(part=_Part)
    def append(self, content: bytes) -> int:
        """Return the frame's offset in `segment`, which changes only between turns of the host."""
        part = self._parts[-1]
        offset = part.offset + len(part.content)
        checksum = _checksum(content, part.segment, offset, part.offset, self.oldest)
        part.content += _pack_head(_MARK, checksum, len(content), part.offset, self.oldest)
        part.content += content
        self.sizes[self.segment] = part.offset + len(part.content)
        return offset

    @cython.locals(part=_Part)
    def read(self, segment: int, offset: int, content_bytes: int) -> bytes:
        size_bytes = FRAME_BYTES + content_bytes
        for part in self._parts:
            if part.segment == segment and part.offset <= offset:
                return bytes(
                    part.content[offset - part.offset + FRAME_BYTES : offset - part.offset + size_bytes]
                )
        try:
            frame = self._disk.read(segment, offset, size_bytes)
        except OSError as error:
            raise Damaged(f"{self._disk.name(segment)}: cannot be read: {error.strerror}") from None
        if (parsed := _parse(frame, 0, segment, offset)) is None:
            raise self._damage(segment, offset)
        return parsed[0]

    def when_durable(self, callback: Callable[[], object]) -> None:
        """Sync soon, and call back once all that has been appended is on disk."""
        self._waiting.append((self.segment, self.sizes[self.segment], callback))
        if not self.trouble:
            self.retry()

    def retry(self) -> None:
        if self._waiting and not self._busy:
            self._busy = True
            self._host.soon(self._sync)

    def write_behind(self) -> None:
        """Soon, hand what is new to the disk without a sync. It vouches for the frames before it."""
        if not self._is_behind:
            self._is_behind = True
            self._host.at(self._host.now_ns + WRITE_BEHIND_NS, self._catch_up)

    @cython.locals(part=_Part)
    def _catch_up(self) -> None:
        part, self._is_behind = self._parts[0], False
        if not self.trouble and part.offset and part.written_bytes < len(part.content):
            try:
                self._write(part, len(part.content))
            except OSError:
                part.written_bytes = 0  # The next sync will meet it again, and report it.

    def rotate(self) -> None:
        self._begin_file(self.segment + 1)

    def drop_oldest(self, then: Callable[[], object]) -> None:
        """Remove the oldest file, once what has been appended in its stead is durable."""
        segment, self.oldest = self.oldest, self.oldest + 1

        def remove() -> None:
            del self.sizes[segment]
            self._disk.remove(segment)
            then()

        self.append(b"")
        self.when_durable(remove)

    def _begin_file(self, segment: int) -> None:
        opening = _OPENING.pack(_SIGNATURE, FORMAT, self.sizes.get(segment - 1, 0))
        self._parts.append(_Part(segment, 0, opening))
        self.segment, self.sizes[segment] = segment, len(opening)

    def _write(self, part: _Part, size_bytes: int) -> None:
        content = bytes(memoryview(part.content)[part.written_bytes : size_bytes])
        self._disk.write(part.segment, part.offset + part.written_bytes, content)
        part.written_bytes = size_bytes

    @cython.locals(part=_Part)
    def _sync(self) -> None:
        part = self._parts[0]
        size_bytes = len(part.content) if part.offset else _OPENING.size
        try:
            self._write(part, size_bytes)
        except OSError as error:
            self._on_synced(size_bytes, error)
        else:
            self._disk.sync(part.segment, partial(self._on_synced, size_bytes))

    @cython.locals(part=_Part)
    def _on_synced(self, size_bytes: int, error: OSError | None) -> None:
        part, self._busy = self._parts[0], False
        trouble = error and f"{self._disk.name(part.segment)}: cannot be written: {error.strerror}"
        if trouble != self.trouble:
            self.trouble = trouble or None
            self._on_trouble(self.trouble)
        if error:
            part.written_bytes = 0  # After a failed sync, the system may have dropped any of it.
            return
        del part.content[:size_bytes]
        part.offset += size_bytes
        part.written_bytes -= size_bytes
        if self.sizes[self.segment] >= self.segment_bytes:
            self.rotate()
        if not part.content and len(self._parts) > 1:
            del self._parts[0]
        while self._waiting and self._waiting[0][:2] <= (part.segment, part.offset):
            self._waiting.popleft()[2]()
        self.retry()

    def _recover_file(self, segment: int, is_last: bool) -> Iterator[tuple[int, int, bytes]]:
        content = self._disk.read(segment)
        signature, version, before_bytes = _OPENING.unpack(content[: _OPENING.size].ljust(_OPENING.size))
        if (signature, version, before_bytes) != (
            _SIGNATURE,
            FORMAT,
            self.sizes.get(segment - 1, before_bytes),
        ):
            # A file's opening is synced by itself, so only a file with nothing more can have it torn.
            if is_last and len(content) <= _OPENING.size:
                self._disk.remove(segment)
                return
            raise self._bad_opening(segment, signature, version)
        if self.sizes and segment - 1 not in self.sizes:
            raise Damaged(f"{self._disk.name(segment - 1)}: this file of the journal is missing")
        offset = _OPENING.size
        while parsed := _parse(content, offset, segment, offset):
            framed, _, self.oldest = parsed
            if framed:
                yield segment, offset, framed
            offset += FRAME_BYTES + len(framed)
        # A disk may reserve room as zeros. The next file's opening says whether any of them were frames.
        if content[offset:].strip(b"\0") and (not is_last or _vouched_for(content, segment, offset)):
            raise self._damage(segment, offset)
        if is_last:
            self._disk.truncate(segment, offset)
        self.sizes[segment] = offset

    def _bad_opening(self, segment: int, signature: bytes, version: int) -> InputError:
        if signature != _SIGNATURE:
            return self._damage(segment, 0)
        if version != FORMAT:
            name = self._disk.name(segment)
            return InputError(f"{name}: its format is version {version}; this release reads version {FORMAT}")
        return Damaged(f"{self._disk.name(segment - 1)}: is damaged: it is not as long as it was written")

    def _damage(self, segment: int, offset: int) -> Damaged:
        return Damaged(f"{self._disk.name(segment)}: is damaged: the checksum fails at byte {offset}")


@cython.locals(seed=cython.uint)
def _checksum(content: bytes, segment: int, offset: int, durable_bytes: int, oldest: int) -> int:
    """The factor is odd, so a change to any one number changes the seed."""
    seed = segment
    seed = seed * _STIR + offset
    seed = seed * _STIR + durable_bytes
    seed = seed * _STIR + oldest
    return crc32(content, seed * _STIR + cython.cast(cython.uint, len(content)))


@cython.locals(start=cython.longlong, size_bytes=cython.longlong)
def _parse(source: bytes, at: int, segment: int, offset: int) -> tuple[bytes, int, int] | None:
    """If the frame `at` is whole and belongs at that place: its content, and the two fields before that."""
    start = at + FRAME_BYTES
    if start > len(source):
        return None
    mark, checksum, size_bytes, durable_bytes, oldest = _unpack_head(source, at)
    if mark != _MARK or start + size_bytes > len(source):
        return None
    content = source[start : start + size_bytes]
    is_whole = _checksum(content, segment, offset, durable_bytes, oldest) == checksum
    return (content, durable_bytes, oldest) if is_whole else None


def _vouched_for(content: bytes, segment: int, bad_offset: int) -> bool:
    offset = bad_offset
    while (offset := content.find(_MARK, offset + 1)) >= 0:
        parsed = _parse(content, offset, segment, offset)
        if parsed and parsed[1] > bad_offset:
            return True
    return False
