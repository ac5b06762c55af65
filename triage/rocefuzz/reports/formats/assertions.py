"""Failed assertions of the C libraries and GLib, and rocefuzz's own checks.

Their stack, if any, is in the report of the signal that follows: see `sequels`.
"""

from __future__ import annotations

import re

from .. import limits
from ..model import Frame, Report
from ..runtime import own_frames
from ..sections import Format, Piece, Section
from ..stacks import first_stack
from ..symbols import function_name

_FILE = r"(?P<file>[^\s:]{1,256})"
_LINE = r"(?P<line>\d{1,9})"
_EXPRESSION = r"(?P<expression>.{1,1024}?)"
#: glibc's "program: file:line: function: ", where clang gives the whole prototype.
_GLIBC_PLACE = re.compile(rf".*(?:^|[ :]){_FILE}:{_LINE}: (?:(?P<function>.+): )?$")
_GLIB_PLACE = re.compile(rf".*:{_FILE}:{_LINE}:(?P<function>[^:]+): $")
_CHECK_FUNCTION = re.compile(r"(?:roce|rf)_check_\w+")


def past_check_functions(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """The stack of a failed check, from the function that made the check."""
    while frames and _CHECK_FUNCTION.fullmatch(frames[0].function):
        frames = frames[1:]
    return frames


def _piece(section: Section, place: re.Match[str] | None) -> Piece | None:
    if not place:
        return None
    frame = Frame(function_name(place["function"] or ""), place["file"], int(place["line"]))
    stack = first_stack(section.body)
    report = Report(
        "assert",
        "assertion",
        own_frames(stack) if any(f.function == frame.function for f in stack) else (frame,),
        detail=section.headline["expression"][: limits.NAME_LENGTH],
        text=section.excerpt,
    )
    return Piece("assertion", report)


def _glibc(section: Section) -> Piece | None:
    return _piece(section, _GLIBC_PLACE.match(section.before))


def _glib(section: Section) -> Piece | None:
    return _piece(section, _GLIB_PLACE.match(section.before))


def _self_contained(section: Section) -> Piece | None:
    return _piece(section, section.headline)


def _check(section: Section) -> Piece:
    frames = past_check_functions(own_frames(first_stack(section.body)))
    report = Report("check", "assertion", frames, detail=section.headline[1], text=section.excerpt)
    return Piece("assertion", report)


FORMATS = (
    Format("Assertion", rf"Assertion [`'\u2018]{_EXPRESSION}['\u2019] failed", _glibc),
    Format(
        "Assertion",
        rf"Assertion failed: \({_EXPRESSION}\), function (?P<function>\S{{1,256}}), "
        rf"file {_FILE}, line {_LINE}",
        _self_contained,
    ),
    Format(
        "Assertion",
        rf"Assertion failed: {_EXPRESSION} \({_FILE}: (?P<function>\w{{1,256}}): {_LINE}\)",
        _self_contained,
    ),
    Format(
        "assertion",
        r"assertion failed:? \((?P<expression>(?:[^()]|\([^()]{0,64}\)){1,24}[^()]{0,256})\)",
        _glib,
    ),
    Format(
        "ASSERTION",
        r"ASSERTION FAILED: ([\w!(<]\S{0,127}(?: (?:[=!<>]=|<|&&) \S{1,40}){0,3})(?= )",
        _check,
    ),
)
