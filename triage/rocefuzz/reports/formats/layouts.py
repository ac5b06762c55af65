"""The ways in which crash handlers lay out a frame. The text is on one line.

A layout's pattern starts with a literal where it can, because that is what makes a search fast.
"""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Iterator, Sequence

from .. import limits
from ..model import Frame
from ..stacks import make_frame

_HEX = r"0x[0-9a-fA-F]{1,16}"
_SOURCE = r"[\w./+@~-]{1,256}\.(?:[chS]|cc|[ch]pp|cxx|hh|cuh?|inl|tcc|[fF](?:90)?|rs|go)"
_PLACE = rf"(?P<file>{_SOURCE}):(?P<line>\d{{1,9}})"
#: What a function's name starts with: a word, "(anonymous namespace)" or Rust's "<Type as".
_NAME = r"(?=[A-Za-z_<~]|\(anonymous|\(unknown\)|\?\?)"
#: A name that a sentence would not hold.
_TECHNICAL = (
    r"(?=\w{0,128}(?:_|::|\(|\+0x|[a-z][A-Z]| at \S{1,256}:\d| in \.?/)"
    r"|main\b|<|(?:void|bool|int) )"
)
#: A file or a module, after the symbol.
_AFTER = re.compile(
    rf"(?: const| \[clone [\w.]+\]| ?\+ ?(?:{_HEX}|\d+))*"
    rf"(?: (?:at |in |from |\()?{_PLACE}"
    rf"| \((?:in |{_HEX} in )?(?P<module>[^\s()]{{1,256}})(?: \+ (?P<offset>{_HEX}))?\)"
    r"| (?:in|from) (?P<library>\S{0,256}/\S{1,128}))"
)
#: Rust and folly put the file on a line of its own, behind whatever prefix the log has.
_BELOW = re.compile(rf"(?:(?! \d+: ).){{0,160}}?(?: at | (?=/)){_PLACE}")
#: Valkey adds its address to its name, and DPDK a space.
_MODULE = re.compile(
    r"(?<![^\s\[\"])([^\s()\[\]\"]*?[^\s()\[\]\":])(?: [\w.*]{1,40}:\d{1,5}(?: \[\w+\])?)?$"
    r"|(?<!\S)([./]\S+) $"
)
_BEFORE_AN_ADDRESS = re.compile(r"(?:(?:\+0x[0-9a-f]+|\+0|[()])\) ?|\w)$")
_OFFSET = re.compile(r"\+(?:0x[0-9a-f]+|0)$")
_PARENTHESES = re.compile("[()]")
_BRACKETS = re.compile(r"operator ?(?:\(\)|[-+*/%^&|~!=<>]{1,3}| \w+)|->|[ <>()]")
_RETURN_TYPE = re.compile(r"(?:void|bool|int|unsigned|long|char|auto|const|non-virtual|thunk|to)$")
_TEMPLATE_FUNCTION = re.compile(r"[\w:]+<[^ ].{0,512}?>\(")


def leading_symbol(text: str) -> str:
    """The function that `text` starts with; empty if the text ends in the middle of it."""
    depth = 0
    for mark in _BRACKETS.finditer(text):
        if mark[0] in ("<", "("):
            depth += 1
        elif mark[0] in (">", ")"):
            depth -= 1
        elif mark[0] == " " and depth <= 0:
            symbol = text[: mark.start()]
            returns = "(" not in symbol and _TEMPLATE_FUNCTION.match(text, mark.end())
            if not (returns or _RETURN_TYPE.match(symbol.rpartition(" ")[2])):
                return symbol.rstrip(",")
    # Long parameter lists are often cut off, and the name is whole without them.
    return text if "(" in text[1:] else ""


@dataclass(frozen=True)
class Layout:
    """`mark` finds each frame. Its symbol follows the mark, unless a pattern has it as a group."""

    #: These are in any text that has such a frame.
    keywords: str
    mark: str
    #: Ordinary output may look like this, so it counts only after words that tell of a crash.
    weak: bool = False
    #: Reports that have a headline print such stacks too, and more than one.
    shared: bool = False
    place_below: bool = False

    @functools.cached_property
    def _words(self) -> list[str]:
        return self.keywords.split() or [""]

    def may_be_in(self, text: str) -> bool:
        """A test that is much faster than the pattern."""
        return self._words[0] in text and all(map(text.__contains__, self._words))

    def marks(self, text: str, low: int, high: int) -> Iterator[re.Match[str]]:
        """Where each of its frames is, between `low` and `high`."""
        return _compiled(self.mark).finditer(text, low, high)

    def stack(self, marks: Sequence[re.Match[str]], low: int, high: int) -> list[Frame]:
        """The frames at some of these marks."""
        marks = marks[: limits.LOGGED_FRAMES]
        starts = [low, *(mark.end() for mark in marks)]
        ends = [*(mark.start() for mark in marks[1:]), high]
        return list(filter(None, map(self._frame, marks, starts, ends)))

    def _frame(self, mark: re.Match[str], earliest: int, end: int) -> Frame | None:
        """The frame at a mark, which lies between its neighbours' marks."""
        text, found = mark.string, mark.groupdict("")
        symbol = found.get("symbol")
        if symbol is None:
            rest = text[mark.end() : min(end, mark.end() + limits.FRAME_LENGTH)]
            symbol = leading_symbol(rest if end == len(text) else rest + " ")
            if not symbol:
                return None
            place = _AFTER.match(rest, len(symbol))
            if self.place_below and not place:
                place = _BELOW.match(rest, len(symbol))
            found.update((k, v) for k, v in (place.groupdict() if place else {}).items() if v)
        found["module"] = found.get("module", "") or found.get("library", "")
        if not found["module"]:
            found["offset"] = ""  # Of nothing that is known.
        return make_frame(symbol, found)


class _BacktraceSymbols(Layout):
    """The mark is the address at a frame's end, so the rest is read backwards from it."""

    def marks(self, text: str, low: int, high: int) -> Iterator[re.Match[str]]:
        for mark in super().marks(text, low, high):
            if _BEFORE_AN_ADDRESS.search(text, max(low, mark.start() - 24), mark.start()):
                yield mark

    def _frame(self, mark: re.Match[str], earliest: int, end: int) -> Frame | None:
        before = mark.string[max(earliest, mark.start() - limits.FRAME_LENGTH) : mark.start()]
        call, start = "", len(before)
        if before.endswith((")", ") ")):
            start = _opening_parenthesis(before.rstrip())
            call = before.rstrip()[start + 1 : -1]
        module = _MODULE.search(before[max(0, start - limits.NAME_LENGTH) : max(0, start)])
        if start < 0 or not (call or module):
            return None
        symbol, offset = call.rsplit("+", 1) if _OFFSET.search(call) else (call, mark[0][1:-1])
        place = {"module": module[1] or module[2], "offset": offset} if module else {}
        return make_frame(symbol, place)


class _Go(Layout):
    """In other languages a dot starts a suffix of the compiler's, so a name here gets "::"."""

    def _frame(self, mark: re.Match[str], earliest: int, end: int) -> Frame | None:
        names = re.findall(r"\w+", mark["symbol"].rpartition("/")[2])
        return make_frame("::".join(names), mark.groupdict())


def _opening_parenthesis(text: str) -> int:
    """Where the one opens that ends the text; -1 if none does."""
    depth = 0
    for found in _PARENTHESES.finditer(text[::-1]):
        depth += 1 if found[0] == ")" else -1
        if not depth:
            return len(text) - 1 - found.start()
    return -1


@functools.lru_cache(maxsize=None)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


#: "==41==  by 0x42F7B5: object_close (object.h:412)"
VALGRIND = Layout(": 0x", rf" 0x(?<=at 0x|by 0x)[0-9A-F]{{1,16}}: {_NAME}", shared=True)

#: Where two find the same frames, the first counts.
LAYOUTS = (
    # glibc's backtrace_symbols, as in Open MPI, MPICH, libfabric, Valkey, Gluster, DPDK and Ceph:
    # "libapp.so(flush+0x2b) [0x7f0b]", "./app[0x4013a3]", "(Ring::put(int)+0x12) [0x7f0b]".
    _BacktraceSymbols("[ 0x", r"\[(?:0x[0-9a-f]{5,16}|(?<=\) \[)[0-9a-f]{6,16}(?=\] ))\]"),
    # The same with no module, as in Charm++: "flush+0x2b [0x401a]"
    Layout(
        "[0x",
        r"(?<![^ ])(?P<symbol>[A-Za-z_][\w:.]{0,256})\+0x[0-9a-f]+ \[0x[0-9a-f]+\]",
        weak=True,
    ),
    # UCX and MXM: "2 0x000000000001dbf7 route_cache_clear()  /src/route.c:105"
    Layout("0x0000 ()", rf" 0x0000(?<=\d 0x0000)[0-9a-f]{{12}} (?!in |- ){_NAME}"),
    # glog, Abseil and folly: "@ 0x7f0b  64  Ring::put()"
    Layout(
        "@",
        rf"@ (?:0x[0-9a-f]{{1,16}}|[0-9a-f]{{16}}) (?!in )"
        rf"(?:\d{{1,9}} |\(unknown\) (?=\(unknown\)|{_TECHNICAL}))?{_NAME}",
        place_below=True,
    ),
    VALGRIND,
    # gfortran: "#3  0x401a in flush at /src/ring.f90:21"
    Layout(
        "at # 0x in",
        rf"#\d{{1,3}} {_HEX} in (?=\?\?\?|\w+ (?![(/])(?:(?!#\d+ 0x).){{0,160}}?\bat {_SOURCE}:\d)",
        place_below=True,
    ),
    # A sanitizer's stack without its report: "#0 0x401a in flush /src/ring.c:21:3"
    Layout(
        "# 0x in", rf"#\d{{1,3}} {_HEX} in (?=[^#]{{1,512}}? (?:{_SOURCE}:\d|\(/))", shared=True
    ),
    # lldb: "frame #0: 0x401a app`flush at ring.c:21"
    Layout("frame `", rf"frame #\d{{1,3}}: {_HEX} (?P<module>[^\s`]{{1,128}})`"),
    # PyTorch and Gloo: "frame #0: Ring::put() + 0x57 (0x7f0b in /lib/libring.so)"
    Layout("frame #", rf"frame #\d{{1,3}}: (?!<unknown f){_NAME}"),
    # brpc, LLVM and systemd: "#0 0x401a flush (libring.so + 0x1a)"
    Layout("# 0x", rf"#\d{{1,3}} {_HEX} (?!in ){_NAME}"),
    # backward-cpp: 'Source "ring.cc", line 21, in flush', 'Object "app", at 0x401a, in flush'
    Layout(
        '", in',
        rf'(?:Source "(?P<file>[^"]{{1,256}})", line (?P<line>\d{{1,9}})'
        rf'|Object "(?P<module>[^"]{{0,256}})", at {_HEX}), in (?!Source ){_NAME}',
    ),
    # TVM, which prints native frames as Python would: 'File "ring.cc", line 21, in flush'
    Layout(
        '", in',
        rf'File "(?:(?P<file>{_SOURCE})|<unknown>)", line (?P<line>\d{{1,9}}), in {_NAME}',
        weak=True,
    ),
    # Python's faulthandler, as under pyverbs: 'File "ring.py", line 21 in flush'
    Layout(
        '.py", Fatal',
        r'File "(?P<file>[^"]{1,256})", line (?P<line>\d{1,9}) in (?P<symbol>\w+|<\w+>)',
    ),
    # Go: "example.org/ring.(*Conn).Flush(0xc00001) /src/conn.go:41 +0x57"
    _Go(
        ".go: goroutine",
        r"(?<![^ \"])(?P<symbol>[\w./-]{1,256}\.(?:\(\*\w+\)\.)?[\w.]{1,128})\([^()]{0,256}\)"
        r"(?:(?!\.go:).){1,160}?(?<![^ ])(?P<file>\S{1,256}\.go):(?P<line>\d{1,9})",
    ),
    # Julia: "flush at /lib/libring.so (unknown line)", "flush at /src/ring.c:21 [inlined]"
    Layout(
        "(unknown line)",
        r"(?<![\w.!#])(?!starting )(?P<symbol>[A-Za-z_][\w.!#]{0,256}) at "
        r"(?:(?P<module>\S{1,256}) \(unknown line\)|(?P<file>/\S{1,256}):(?P<line>\d{1,9}))",
    ),
    # Java's native frames: "C  [libring.so+0x1a]  flush+0x12"
    Layout("[ +0x", rf"C \[(?P<module>[^\s+]{{1,128}})\+(?P<offset>{_HEX})\] (?=\S+\+0x)"),
    # Intel's Fortran runtime: "libring.so  000014A5D8C0  flush  21  ring.c"
    Layout(
        "Routine",
        r"(?<![\w.+-])(?P<module>[\w.+-]{1,64}) [0-9A-F]{16} (?P<symbol>[\w.]{1,256}) "
        r"(?:Unknown|(?P<line>\d{1,9})) (?P<file>\S{1,256})(?= )",
    ),
    # A file and a line first: "ring.c:21: flush", "ring.c:21 in flush(int)"
    Layout(
        ":",
        rf"(?<![\w./+@~-]){_PLACE}(?::\d+)?(?: in (?=\w)|(?::| -|,)? {_TECHNICAL})"
        r"(?![\w:]+(?:: |\([^()]{0,80}\);))",
        weak=True,
    ),
    # Rust, Boost, Ceph and PETSc: "6: ring::flush", "6: 0x401a - ring::flush", "6# flush at r.c:21"
    Layout(
        "",
        rf"(?<![^ ])(?:\d{{1,3}}[:#.]|#\d{{1,3}}|\[ ?\d{{1,3}}\]) (?:{_HEX} (?:- )?)?{_TECHNICAL}",
        weak=True,
        place_below=True,
    ),
    # An address and a symbol: "0x401a flush+0x12", "[0x401a] flush"
    Layout("0x", r"0x[0-9a-f]{6,16}\]?:? (?:in |- )?" + _TECHNICAL, weak=True),
    # A symbol and its place, outside a sentence: "flush() at ring.c:21"
    Layout(
        ":",
        rf"(?<![^ ])(?<![a-z] in )(?<![a-z] from )(?P<symbol>[A-Za-z_][\w:~]{{0,256}})"
        rf"(?:(?:\([^()]{{0,256}}\)|\+{_HEX})"
        rf"(?: at| in)? \(?| at | \(){_PLACE}(?!\d|\)?[.,] )",
        weak=True,
    ),
)
