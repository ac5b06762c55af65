"""Cuts cleaned text into sections, each from one headline to the next."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass
from typing import Callable, Iterable, Iterator, NamedTuple, Optional, Sequence

from . import limits
from .model import Frame, Report

_UP_TO_THE_LAST_FRAME = re.compile(r".*(?:#\d+\s(?:0x|\S+\s\S*[(/.])|\+0x|by\s0x)", re.S)
_LINES_WITHOUT_A_STACK = 2


@dataclass(frozen=True)
class Section:
    """A headline, with the text around it on one line."""

    headline: re.Match[str]
    before: str
    #: What the format's `lead` pattern matched in `before`.
    lead: re.Match[str]
    #: From the headline's end to the next headline, within `limits.WINDOW`.
    body: str
    #: The section with its line breaks, up to the end of its stacks, for people to read.
    excerpt: str
    #: The text that the headline was found in, with its line breaks.
    source: str

    def lines(self, length: int) -> str:
        """The lines that hold so many characters from the headline's start."""
        start = _line_start(self.source, self.headline)
        end = self.source.find("\n", self.headline.start() + length, start + limits.EXCERPT)
        return self.source[start : end if end >= 0 else start + limits.EXCERPT].rstrip()


@dataclass(frozen=True)
class Piece:
    """A parsed section. It may be only a part of a report: see `sequels`."""

    role: str
    report: Report
    #: The stack as logged, with the frames of runtimes.
    stack: Sequence[Frame] = ()
    #: In a dump of all threads, the number of the last that was read.
    thread: int = 0


Parser = Callable[[Section], Optional[Piece]]


class Follows(enum.Enum):
    """Whose the stacks after a headline are."""

    ITS_OWN_STACKS = enum.auto()
    #: The program is about to abort, and its crash handler may print the stack.
    A_HANDLERS_STACK = enum.auto()
    #: The headline ends a report.
    NOTHING = enum.auto()


class Format:
    """One kind of headline, and how to read the section that it starts."""

    def __init__(
        self,
        keywords: str,
        headline: str,
        parse: Parser,
        lead: str = "",
        follows: Follows = Follows.ITS_OWN_STACKS,
    ) -> None:
        """`keywords` are in every such headline; text that lacks one is not searched.

        It is a headline only if `lead` matches the text before it.
        """
        self.keywords = tuple(keywords.split())
        self.headline = re.compile(headline, re.ASCII)
        self.lead = re.compile(lead, re.ASCII)
        self.parse = parse
        self.follows = follows

    def may_be_in(self, text: str) -> bool:
        """A test that is much faster than the pattern, and holds in any layout."""
        return self.keywords[0] in text and all(map(text.__contains__, self.keywords[1:]))

    def find(self, text: str) -> Iterator[Found]:
        """Its headlines in a text that is on one line."""
        for match in self.headline.finditer(text):
            if lead := self.lead.match(text_before(text, match)):
                yield Found(match, lead, self.parse, self.follows)


class Found(NamedTuple):
    """The start of a section."""

    headline: re.Match[str]
    lead: re.Match[str]
    parse: Parser
    follows: Follows = Follows.ITS_OWN_STACKS


#: Finds the stacks that no headline announces. It is given the text and the sections found so far.
StackFinder = Callable[[str, Sequence[Found]], Iterable[Found]]


class Splitter:
    """Parses the sections of a text that comes in chunks, holding only the open one."""

    def __init__(self, formats: Sequence[Format], find_stacks: StackFinder) -> None:
        self._formats = formats
        self._find_stacks = find_stacks
        self._text = ""
        self._start = 0

    def feed(self, text: str) -> Iterator[Piece]:
        """Takes more text, and gives the pieces that are now complete."""
        self._text += text
        if len(self._text) > 2 * limits.WINDOW:
            yield from self._parse(len(self._text) - limits.WINDOW - limits.HEADLINE)

    def finish(self) -> Iterator[Piece]:
        """Gives the remaining pieces."""
        return self._parse(len(self._text))

    def _parse(self, stop: int) -> Iterator[Piece]:
        """Parses the sections that start before `stop`, and forgets their text."""
        text, flat = self._text, self._text.replace("\n", " ")
        found = self._headlines(flat)
        ends = [following.headline.start() for following in found[1:]] + [len(flat)]
        resume = stop
        for (match, lead, parse, _), end in zip(found, ends):
            if match.start() < self._start:
                continue
            if match.start() >= stop:
                break
            resume = max(stop, match.end())
            end = min(end, match.end() + limits.WINDOW)
            body, excerpt = flat[match.end() : end], _excerpt(text, match, end)
            piece = parse(Section(match, lead.string, lead, body, excerpt, text))
            if piece:
                yield piece
        self._start = min(resume, limits.REMEMBERED)
        self._text = text[resume - self._start :]

    def _headlines(self, flat: str) -> list[Found]:
        present = (format_ for format_ in self._formats if format_.may_be_in(flat))
        announced = _apart(found for format_ in present for found in format_.find(flat))
        return _apart([*announced, *self._find_stacks(flat, announced)])


def _apart(candidates: Iterable[Found]) -> list[Found]:
    apart: list[Found] = []
    for found in sorted(candidates, key=lambda candidate: candidate.headline.start()):
        if not apart or found.headline.start() >= apart[-1].headline.end():
            apart.append(found)
    return apart


def text_before(text: str, match: re.Match[str]) -> str:
    """What a format may look at in front of its headline."""
    return text[max(0, match.start() - limits.LOOK_BACK) : match.start()]


def _line_start(text: str, headline: re.Match[str]) -> int:
    earliest = max(0, headline.start() - limits.LOOK_BACK)
    start = text.rfind("\n", earliest, headline.start()) + 1
    return headline.start() if earliest and not start else start


def _excerpt(text: str, headline: re.Match[str], end: int) -> str:
    start = _line_start(text, headline)
    end = min(end, start + limits.EXCERPT)
    stacks = _UP_TO_THE_LAST_FRAME.match(text, headline.start(), end)
    last = max(stacks.end() if stacks else 0, headline.end()) - 1
    for _ in range(1 if stacks else _LINES_WITHOUT_A_STACK):
        line_end = text.find("\n", last + 1, end)
        if line_end < 0:
            return text[start : last if text[last] == "\n" else end].rstrip()
        last = line_end
    return text[start:last]
