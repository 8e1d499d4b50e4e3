"""Takes the wrappings off a stream of bytes: gzip, zstd, tar, and the collector's length prefixes."""

import gzip
import io
import re
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tailtwin.model.errors import InputError
from tailtwin.traces.spans import NoSpans

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 2**16
MAX_WRAPPINGS = 6

Read = Callable[[int], bytes]

_GZIP = re.compile(rb"\x1f\x8b")
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_TAR = re.compile(rb".{257}ustar(\x0000|  \x00)", re.DOTALL)
_PREFIXED = re.compile(rb"[\x00-\x08]...(\x0a|\{|\x28\xb5\x2f\xfd)", re.DOTALL)


class Stream(io.RawIOBase):
    """Bytes that are read once, although their `head` can be looked at first."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self.head = self._unread = read(HEAD_BYTES)

    def read(self, size: int = -1) -> bytes:
        """All of `size`, unless the stream ends."""
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken + self._read(size - len(taken)) if len(taken) < size else taken


@contextmanager
def reading_errors() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InputError("cannot be read: its packed data is cut short") from None
    except (gzip.BadGzipFile, zlib.error, zstd.ZstdError, tarfile.TarError) as error:
        raise InputError(f"cannot be read: its packed data is damaged ({error})") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None


def unwrapped(read: Read, name: str = "", depth: int = 0) -> Iterator[tuple[str, Stream]]:
    """The plain content, with no name; or that of each file in an archive, with its name."""
    if depth > MAX_WRAPPINGS:
        raise NoSpans(f"is packed more than {MAX_WRAPPINGS} times over")
    stream = Stream(read)
    if _GZIP.match(stream.head):
        yield from unwrapped(gzip.GzipFile(fileobj=stream).read, name, depth + 1)
    elif _ZSTD.match(stream.head):
        yield from unwrapped(zstd.ZstdFile(stream).read, name, depth + 1)
    elif _PREFIXED.match(stream.head):
        # Messages laid end to end are one message in protobuf, and one stream in zstd or JSON.
        yield from unwrapped(io.BufferedReader(_Messages(stream)).read, name, depth + 1)
    elif _TAR.match(stream.head):
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield from unwrapped(content.read, member.name, depth + 1)
    else:
        yield name, stream


class _Messages(io.RawIOBase):
    """Each follows its length, in four bytes."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._left_bytes = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if not self._left_bytes:
            if not (prefix := self._stream.read(4)):
                return 0
            self._left_bytes = int.from_bytes(prefix)
        if not (part := self._stream.read(min(len(buffer), self._left_bytes))):
            raise InputError("cannot be read: one of its length-prefixed messages is cut short or empty")
        self._left_bytes -= len(part)
        buffer[: len(part)] = part
        return len(part)
