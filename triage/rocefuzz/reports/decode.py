"""Turns a stream of bytes, which may be compressed, into chunks of text."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
from typing import IO, Any, Callable, Iterable, Iterator

from . import limits
from .model import LogError


def _open_zstd(stream: IO[bytes]) -> Any:
    try:
        import zstandard
    except ImportError:
        raise LogError("it needs Python's zstandard (python3-zstandard)") from None
    return zstandard.ZstdDecompressor().stream_reader(
        stream, read_across_frames=True, closefd=False
    )


_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\x28\xb5\x2f\xfd": _open_zstd,
}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TEXT_BYTES = bytes(range(0x20, 0x7F)) + b"\t\n\r\x1b"
_WORDS = re.compile(rb"[A-Za-z]{2}[:,]? ")


def looks_like_text(head: bytes) -> bool:
    """Whether a file that starts with `head` is a log, rather than a binary input."""
    if _opener(head) or head.startswith(_UTF16_MARKS):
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
    """The stream's text, in chunks that end at a line's end where there is one.

    NULs and invalid bytes are dropped, which also leaves the ASCII of wide text that has no mark.
    """
    blocks = _blocks(stream)
    first = next(blocks, b"")
    encoding = "utf-16" if first.startswith(_UTF16_MARKS) else "utf-8"
    chunks = codecs.iterdecode(itertools.chain([first], blocks), encoding, "ignore")
    return _at_boundaries(chunk.replace("\0", "") for chunk in chunks)


def _opener(head: bytes) -> Callable[[Any], Any] | None:
    return next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)


def _blocks(stream: Any) -> Iterator[bytes]:
    """Blocks of one size, so that the result does not depend on a pipe's timing."""
    buffered = io.BufferedReader(stream)
    opener = _opener(buffered.peek())
    block = bytearray()
    try:
        source = opener(buffered) if opener else buffered
        while piece := source.read1(limits.CHUNK - len(block)):
            block += piece
            if len(block) == limits.CHUNK:
                yield bytes(block)
                block.clear()
    except EOFError:
        pass  # A compressed log that is still being written gives what it has.
    except Exception as error:  # Each library has errors of its own.
        if not opener:
            raise
        raise LogError(f"cannot decompress: {error}") from error
    finally:
        if not buffered.closed:
            buffered.detach()
    yield bytes(block)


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
