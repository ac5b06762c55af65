"""Turns a stream of bytes, in whatever encoding, into chunks of text."""

from __future__ import annotations

import bz2
import codecs
import lzma
import re
import zlib
from typing import IO, Callable, Iterable, Iterator, Protocol

from . import limits
from .model import LogError


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool:
        """Whether the end of the compressed stream has been reached."""

    @property
    def unused_data(self) -> bytes:
        """What followed that end."""

    def decompress(self, __data: bytes, __max_length: int) -> bytes:
        """Take more input, and give up to so many bytes of output."""


_GZIP_FRAMING = 16 + zlib.MAX_WBITS
_COMPRESSIONS: dict[bytes, Callable[[], _Decompressor]] = {
    rb"\x1f\x8b\x08": lambda: zlib.decompressobj(_GZIP_FRAMING),
    rb"\xfd7zXZ\x00": lambda: lzma.LZMADecompressor(memlimit=limits.XZ_MEMORY),
    rb"BZh[1-9]1AY&SY": bz2.BZ2Decompressor,
}
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_TEXT_BYTES = bytes(range(0x20, 0x7F)) + b"\t\n\r\x1b"
_WORDS = re.compile(rb"[A-Za-z]{2}[:,]? ")
_LATIN1_NO_BREAK_SPACE = "\udca0"
_UNDECODED = re.compile("[\udc80-\udcff]+")


def looks_like_text(head: bytes) -> bool:
    """Whether a file that starts with `head` is a log, rather than a binary input."""
    if _decompressor_for(head) or head[:2] in _UTF16:
        return True
    narrow = head.replace(b"\0", b"")
    if len(narrow) * 5 < len(head):
        return False
    odd = narrow.translate(None, _TEXT_BYTES)
    controls = sum(byte < 0x20 for byte in odd)
    if not controls and len(narrow) == len(head) and _is_utf8(head):
        return True
    return len(odd) * 5 < len(narrow) and len(_WORDS.findall(narrow)) > max(2, controls // 4)


def _is_utf8(head: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return False
    return True


def text_chunks(stream: IO[bytes]) -> Iterator[str]:
    """The stream's text, in chunks that end at a line's end where there is one."""
    blocks = _full_blocks(iter(lambda: stream.read(limits.CHUNK), b""))
    return _at_boundaries(_decoded(_full_blocks(_decompressed(blocks))))


def _full_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Evens out short reads, so that the result does not depend on a pipe's timing."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) >= limits.CHUNK:
            yield bytes(held[: limits.CHUNK])
            del held[: limits.CHUNK]
    if held:
        yield bytes(held)


def _decompressor_for(head: bytes) -> _Decompressor | None:
    return next((make() for magic, make in _COMPRESSIONS.items() if re.match(magic, head)), None)


def _decompressed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpacks concatenated compressed streams. One that is cut short gives what it has."""
    data = next(blocks, b"")
    while unpacker := _decompressor_for(data):
        while not unpacker.eof:
            try:
                output = unpacker.decompress(data, limits.CHUNK)
            except (zlib.error, lzma.LZMAError, OSError) as error:
                raise LogError(f"cannot decompress: {error}") from error
            yield output
            data = getattr(unpacker, "unconsumed_tail", b"")
            if not (output or data or unpacker.eof or (data := next(blocks, b""))):
                return
        data = unpacker.unused_data
        if len(data) < limits.CHUNK:
            data += next(blocks, b"")
    yield data
    yield from blocks


def _decoded(blocks: Iterable[bytes]) -> Iterator[str]:
    """Decodes UTF-8, dropping stray bytes and NULs.

    Without its NULs, wide text is ASCII, whatever its byte order, and however it was cut
    or appended to. A proper UTF-16 decoder is used only for blocks that are surely intact.
    """
    utf8 = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    wide = None
    for number, block in enumerate(blocks):
        if number == 0:
            wide = _UTF16.get(block[:2])
        text = block.decode(wide, "ignore").replace("\0", "") if wide else ""
        if not text or text.count("\n") != block.count(b"\n") or not _mostly_ascii(text):
            text = utf8.decode(block.replace(b"\0", b""))
        if not text.isascii():
            text = _UNDECODED.sub("", text.replace(_LATIN1_NO_BREAK_SPACE, " "))
        yield text


def _mostly_ascii(text: str) -> bool:
    return len(text.encode("ascii", "ignore")) * 10 >= len(text) * 9


def _at_boundaries(chunks: Iterable[str]) -> Iterator[str]:
    """Moves each cut back to a line's end, or else a space, so that it splits no word."""
    held = ""
    for chunk in chunks:
        if len(held) > limits.CHUNK // 2:
            nearby = len(held) - limits.CHUNK // 8
            cut = held.rfind("\n", nearby) + 1 or held.rfind(" ", nearby) + 1 or len(held)
            yield held[:cut]
            held = held[cut:]
        held += chunk
    yield held
