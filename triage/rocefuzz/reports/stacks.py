"""Reads the numbered stacks of the sanitizers and gdb from text on one line."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterator, Mapping

from . import limits
from .model import Frame
from .runtime import is_runtime
from .symbols import function_name

#: A function as gdb prints it, up to the start of its arguments.
GDB_CALL = (
    r"(?P<symbol>(?:\(anonymous namespace\)::)?[\w:~?.$@]{1,256}"
    r"(?:[<(\[][^#/]{0,512}?|(?<=operator)(?:[-+*/%^&|!=>]{1,3}| \w{1,64}))?)"
    r" \((?=[\w@]{1,64}=|\)(?![>,)])|\.\.\.\))"
)

_NUMBER = re.compile(r"#(\d{1,6}) ")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16} (?:in )?")
_GDB_CALL = re.compile(GDB_CALL)
_GDB_PLACE = re.compile(r"\) (?:at (?P<file>\S+):(?P<line>\d{1,9})|from (?P<module>\S+))")
_PLACE = re.compile(
    r"(?<!\S)(?:\((?P<module>[^\s()]{1,512}(?: [^\s()]{1,128}){0,3}?|<unknown module>)"
    r"(?:\+(?P<offset>0x[0-9a-f]+)|(?<=>))\)"
    r"|(?P<file>[^\s(:]\S{0,511}?)(?::(?P<line>\d{1,9})|\.(?:c|cc|cpp|h|S|o)(?!\S))"
    r"|<null>(?::0)?(?! \())"
)
#: The start of a path such as "/home/my work/ring.c", whose last word `_PLACE` has found.
_PATH_WITH_SPACES = re.compile(r" (\.{0,2}/[^\s()][^()]{0,256})$")
#: What our symbolizer adds to a frame.
_LINE_IN_FUNCTION = re.compile(r"(?::\d+)? \(line (\d{1,9}) of function\)")
_WHOLE_NAME = re.compile(r"(?!(?:void|bool|int|unsigned|char|long|auto) )([\w.:~$]+)[ (]")
_SIGNAL_HANDLER = "<signal handler called>"
_NO_NAME = {"", "<null>", "??", "???", "(unknown)", "<unknown>", "Unknown", "n/a", "()"}


def numbered_stacks(text: str) -> Iterator[list[Frame]]:
    """Each stack in `text`. It ends where a frame is missing: the next is not the caller."""
    stack: list[Frame] = []
    expected = 0
    for number, words in _numbered(text):
        in_order = number == expected or (number > expected and all(map(is_runtime, stack)))
        if number and not (in_order and len(stack) < limits.LOGGED_FRAMES):
            continue
        frame = parse_frame(words)
        if frame is None:
            continue
        if number == 0 and stack:
            yield stack
            stack = []
        stack.append(frame)
        expected = number + 1
    if stack:
        yield stack


def first_stack(text: str) -> list[Frame]:
    """The first stack in `text`, or an empty one."""
    return next(numbered_stacks(text), [])


def attached_stack(text: str) -> list[Frame]:
    """The first stack, if it starts at frame 0. The rest of an interrupted one does not."""
    start = text.find("#0 ")
    return first_stack(text[start:]) if start >= 0 else []


def _numbered(text: str) -> Iterator[tuple[int, str]]:
    marks = _NUMBER.finditer(text)
    mark = next(marks, None)
    while mark:
        following = next(marks, None)
        end = min(following.start() if following else len(text), mark.end() + limits.FRAME_LENGTH)
        yield int(mark[1]), text[mark.end() : end]
        mark = following


def parse_frame(words: str) -> Frame | None:
    """The frame that `words` start with, after its number; None if they are something else."""
    if words.startswith(_SIGNAL_HANDLER):
        return Frame(_SIGNAL_HANDLER)
    address = _ADDRESS.match(words)
    rest = words[address.end() :] if address else words
    if call := _GDB_CALL.match(rest):
        return _frame(call["symbol"], _GDB_PLACE.search(rest, call.end()))
    place = _PLACE.search(rest)
    symbol = rest[: place.start()].strip().removesuffix(" <null>") if place else ""
    spaced = _PATH_WITH_SPACES.search(symbol) if place and place["file"] else None
    symbol = symbol[: spaced.start()] if spaced else symbol
    if place and _is_one_symbol(symbol) and (address or symbol):
        counted = _LINE_IN_FUNCTION.match(rest, place.end())
        frame = _frame(symbol, place, int(counted[1]) if counted else 0)
        return replace(frame, file=f"{spaced[1]} {frame.file}") if spaced else frame
    # With no place after it, a name at the very end of the text may have been cut short.
    name = _WHOLE_NAME.match(rest)
    return _frame(name[1], None) if name and address and address[0].endswith("in ") else None


def _is_one_symbol(words: str) -> bool:
    return " " not in words or words.startswith("operator ") or bool(re.search(r"\S[(<]", words))


def _frame(symbol: str, place: re.Match[str] | None, line_in_function: int = 0) -> Frame:
    found = place.groupdict("") if place else {}
    if place and found["file"] and not found["line"]:
        found["file"] = place[0]
    return make_frame(symbol, found, line_in_function)


def make_frame(symbol: str, found: Mapping[str, str], line_in_function: int = 0) -> Frame:
    """A frame from a pattern's groups: any of `file`, `line`, `module` and `offset`."""
    file = found.get("file", "")
    module = found.get("module", "")[-limits.NAME_LENGTH :]
    unnamed = symbol in _NO_NAME
    return Frame(
        function=("" if found.get("offset") else "??") if unnamed else function_name(symbol),
        file="" if file in _NO_NAME else file[-limits.NAME_LENGTH :],
        line=int(found.get("line") or 0),
        module=module,
        offset=found.get("offset", "")[: limits.NAME_LENGTH],
        line_in_function=line_in_function,
    )
