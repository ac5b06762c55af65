"""Rust's panics. The backtrace, if one was asked for, is read as any handler's is."""

from __future__ import annotations

import re

from .. import limits
from ..model import Frame, Report
from ..sections import Follows, Format, Piece, Section
from .words import EXPRESSION, leading_words

_PLACE = r"(?P<file>[^\s:']{1,256}\.rs):(?P<line>\d{1,9})(?::\d+)?"
_THREAD = r".*thread '[^']*' (?:\(\d+\) )?$"
#: The standard library's messages, without the values in them.
_MESSAGE = re.compile(
    r"called `\w+::\w+\(\)`|index out of bounds|attempt to [a-z ]{1,40}? (?:overflow|zero)"
    rf"|assertion `left [=!]= right` failed|assertion failed: {EXPRESSION}"
)
_MESSAGE_IS_WITHIN = 256


def _panic(section: Section) -> Piece:
    found = section.headline.groupdict("")
    message = found.get("message") or section.body[:_MESSAGE_IS_WITHIN]
    known = _MESSAGE.search(message)
    site = Frame("", found["file"], int(found["line"]))
    detail = (known[0] if known else leading_words(message))[: limits.NAME_LENGTH]
    return Piece("assertion", Report("Rust", "panic", (site,), detail=detail, text=section.excerpt))


FORMATS = tuple(
    Format("panicked", headline, _panic, _THREAD, Follows.A_HANDLERS_STACK)
    for headline in (
        rf"panicked at {_PLACE}: ",
        rf"panicked at '(?P<message>(?:(?!panicked at ).){{0,1024}}?)', {_PLACE}(?= )",
    )
)
