"""Joins lines that a terminal or `fold` broke at a fixed column, even inside a word.

Nothing marks such a break, and joining two whole lines does harm. So it takes evidence.
"""

from __future__ import annotations

import re
from itertools import islice

from .formats import FORMATS

_FOLD_WIDTHS = range(40, 257)
_QUOTE_MARKS = re.compile(r"(?:> ?)*\+?")
_NUMBERS = re.compile(r"\b(?:0x)?[0-9a-f]+\b")
#: The ends and starts of lines that cannot be two halves of one word.
_BETWEEN_WORDS = [
    (re.compile(end), re.compile(start))
    for end, start in (
        (r"\S$", r" *(?:\[ *\d+\.\d+\]|#\d+ |(?:READ|WRITE|Read|Write) of |SUMMARY|Call Trace)"),
        (r"/0x[0-9a-f]+(?: \[\w+\])?$", r"[g-wyz_?][\w. ]*\+0x|[\w.]{6,}\+0x"),
        (r"(?:0x[0-9a-f]+ in|[a-z]:)$", r"[A-Za-z_]"),
        (r"\S$", r"/\S+\(\S*\) ?\[0x"),
        (r" in [\w:]+$", r"\.{0,2}/|\(/"),
    )
]
#: With fewer full lines than this, joining has to mend a frame or a headline.
_CONVINCING = 4
_NEARBY_LINES = 3
_SAMPLED_LINES = 1000
_WHOLE_FRAME = re.compile(
    r"#\d+ (?:0x\w+ in )?[\w.:]+ (?:\S+:\d|\(\S+\+0x|\(\w+=)|(?<![\w.])[\w.]+\+0x\w+/0x[0-9a-f]"
    r"|\) ?\[0x\w+\]"
)


def unfold(text: str) -> str:
    """`text` with its folds undone, or as it is if it does not look folded."""
    lines = text.split("\n")
    width = max(map(len, lines))
    if width not in _FOLD_WIDTHS:
        return text
    full, out_of_room = _line_ends(lines, width)
    # A handler's frames start with long paths, which would have had no room after any line.
    wrapped = full <= out_of_room and not (")[0x" in text or ") [0x" in text)
    if wrapped or (full < _CONVINCING and len(lines) > _SAMPLED_LINES):
        return text
    convincing = full >= _CONVINCING and full > out_of_room
    return _joined(lines, width) if convincing or _joining_mends(lines, width) else text


def _joining_mends(lines: list[str], width: int) -> bool:
    """Whether more can be read afterwards, which only the lines near the full ones can tell."""
    full = [number for number, line in enumerate(lines) if len(line) == width]
    near = lines[max(0, full[0] - _NEARBY_LINES) : full[-1] + _NEARBY_LINES + 1]
    joined, apart = _joined(near, width), "\n".join(near)
    return joined != apart and _legible(joined) > _legible(apart)


def _line_ends(lines: list[str], width: int) -> tuple[int, int]:
    """Counts the lines that are full, as folding leaves them, and those that end early because
    the next word has no room, as wrapping does. Lines that differ only in numbers count once.
    """
    full, out_of_room = set(), set()
    long_lines = (pair for pair in zip(lines, lines[1:]) if len(pair[0]) >= width // 2)
    for line, below in islice(long_lines, _SAMPLED_LINES):
        word = below[len(_shared_quote(line, below)) :].partition(" ")[0]
        if len(line) == width and below and not _is_natural_break(line, below):
            full.add(line)
        elif word and len(line) + len(word) >= width:
            out_of_room.add(line)
    return _count_shapes(full), _count_shapes(out_of_room)


def _count_shapes(lines: set[str]) -> int:
    return len({_NUMBERS.sub("", line) for line in lines})


def _joined(lines: list[str], width: int) -> str:
    joined = [lines[0]]
    for above, line in zip(lines, lines[1:]):
        if len(above) < width or _is_natural_break(above, line):
            joined.append("\n" + line)
        else:
            joined.append(line[len(_shared_quote(above, line)) :])
    return "".join(joined)


def _legible(text: str) -> int:
    """How much of the text is whole frames and headlines."""
    flat = " ".join(word for word in text.split() if word.strip(">+"))
    patterns = [_WHOLE_FRAME, *(f.headline for f in FORMATS if f.may_be_in(flat))]
    return sum(len(match[0]) for pattern in patterns for match in pattern.finditer(flat))


def _is_natural_break(above: str, line: str) -> bool:
    """Whether a line that reaches the margin does so by chance, at the end of a word."""
    below = line[len(_shared_quote(above, line)) :]
    return any(end.search(above) and start.match(below) for end, start in _BETWEEN_WORDS)


def _shared_quote(above: str, line: str) -> str:
    marks = _QUOTE_MARKS.match(above)
    return marks[0] if marks and line.startswith(marks[0]) else ""
