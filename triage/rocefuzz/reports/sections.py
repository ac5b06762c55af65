"""Cuts cleaned text into sections, each from one headline to the next."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Callable, Iterator, NamedTuple, Sequence

from . import limits
from .model import Frame, Report

_UP_TO_THE_LAST_FRAME = re.compile(r".*(?:#\d+\s(?:0x|\S+\s\S*[(/.])|\+0x)", re.S)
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


@dataclass(frozen=True)
class Piece:
    """A parsed section. It may be only a part of a report: see `sequels`."""

    role: str
    report: Report
    #: The stack as logged, with the frames of runtimes.
    stack: Sequence[Frame] = ()


class Format:
    """One kind of headline, and how to read the section that it starts."""

    def __init__(
        self, keywords: str, headline: str, parse: Callable[[Section], Piece | None], lead: str = ""
    ) -> None:
        """`keywords` are in every such headline; text that lacks one is not searched.

        It is a headline only if `lead` matches the text before it.
        """
        self.keywords = tuple(keywords.split())
        self.headline = re.compile(headline, re.ASCII)
        self.lead = re.compile(lead, re.ASCII)
        self.parse = parse

    def may_be_in(self, text: str) -> bool:
        """A test that is much faster than the pattern, and holds in any layout."""
        return all(keyword in text for keyword in self.keywords)


class _Found(NamedTuple):
    headline: re.Match[str]
    lead: re.Match[str]
    format: Format


class Splitter:
    """Parses the sections of a text that comes in chunks, holding only the open one."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self._formats = formats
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
        for (match, lead, format_), end in zip(found, ends):
            if match.start() >= stop:
                break
            resume = max(stop, match.end())
            end = min(end, match.end() + limits.WINDOW)
            body, excerpt = flat[match.end() : end], _excerpt(text, match, end)
            piece = format_.parse(Section(match, lead.string, lead, body, excerpt))
            if piece:
                yield piece
        self._start = min(resume, limits.LOOK_BACK)
        self._text = text[resume - self._start :]

    def _headlines(self, flat: str) -> list[_Found]:
        candidates = [
            _Found(match, lead, format_)
            for format_ in self._formats
            if format_.may_be_in(flat)
            for match in format_.headline.finditer(flat, self._start)
            if (lead := format_.lead.match(_before(flat, match)))
        ]
        apart: list[_Found] = []
        for found in sorted(candidates, key=lambda candidate: candidate.headline.start()):
            if not apart or found.headline.start() >= apart[-1].headline.end():
                apart.append(found)
        return apart


def _before(text: str, match: re.Match[str]) -> str:
    return text[max(0, match.start() - limits.LOOK_BACK) : match.start()]


def _excerpt(text: str, headline: re.Match[str], end: int) -> str:
    earliest = max(0, headline.start() - limits.LOOK_BACK)
    start = text.rfind("\n", earliest, headline.start()) + 1
    if earliest and not start:
        start = headline.start()
    end = min(end, start + limits.EXCERPT)
    stacks = _UP_TO_THE_LAST_FRAME.match(text, headline.start(), end)
    last = max(stacks.end() if stacks else 0, headline.end()) - 1
    for _ in range(1 if stacks else _LINES_WITHOUT_A_STACK):
        line_end = text.find("\n", last + 1, end)
        if line_end < 0:
            return text[start : last if text[last] == "\n" else end].rstrip()
        last = line_end
    return text[start:last]
