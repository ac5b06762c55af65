"""Failed assertions, glibc's heap checks, uncaught exceptions, and rocefuzz's own checks.

Their stack, if any, is in the report of the signal that follows: see `sequels`.
"""

from __future__ import annotations

import re

from .. import limits
from ..model import Frame, Report
from ..runtime import own_frames
from ..sections import Follows, Format, Parser, Piece, Section
from ..stacks import attached_stack
from ..symbols import function_name
from .words import EXPRESSION

_FILE = r"(?P<file>[^\s:]{1,256})"
_LINE = r"(?P<line>\d{1,9})"
_EXPRESSION = r"(?P<expression>(?:(?!Assertion ).){1,1024}?)"
#: "program: file:line: function: ", where clang gives the function's whole prototype.
_GLIBC_PLACE = rf"(?=.*: $)(?:.*[ :])?{_FILE}:{_LINE}: (?:(?P<function>.+): )?$"
_GLIB_PLACE = rf"(?=.*: $).*:{_FILE}:{_LINE}:(?P<function>[^:]+): $"
#: gdb shows a message again, in quotes, among a frame's arguments.
_NO_ARGUMENT = r'(?!.*0x\w+ "\w*$)'
_IN_PARENTHESES = r"(?:[^()]|\((?:[^()]|\([^()]{0,80}\)){0,80}\)){1,256}"
_DAMAGE = r"(?:invalid (?:next |old )?size|corrupted \w|memory corruption|unaligned )"
_TYPE = r"(\w{1,64}(?:::\w{1,64}){0,8})(?=\W)"
#: DMLC's checks throw, so the exception's message is the report.
_THROWN_BY_A_CHECK = re.compile(r".{0,200}?what\(\):.{0,200}?Check\sfailed", re.S)
_CASE = re.compile(r"(?:(?!#0 |Sanitizer).){0,400}?`([\w .-]{1,64})`")
#: The headings of a check's further stacks, such as a deadlock's. Only the first counts.
_PARTNER = "its partner, task "
_BYSTANDER = "also, "
#: UCX's "[host:41:0:41] ep.c:21  ", glog's "F0101 ... ep.cc:21] " and Ceph's "ep.cc: 21: ".
_LOGGERS_PLACE = rf"(?=.*\d[\]:]? $)(?:.*[ \[])?{_FILE}: ?{_LINE}[\]:]? $"
#: A broken reference count is the fault of whoever took or dropped the reference.
_CHECKING = re.compile(r"(?:roce|rf)_check_\w+|roce_(?:get|try_get|put|object_kill)")


def past_check_functions(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """The stack of a failed check, from the function that made the check."""
    while frames and _CHECKING.fullmatch(frames[0].function):
        frames = frames[1:]
    return frames


def _assertion(section: Section) -> Piece:
    found = {**section.lead.groupdict(""), **section.headline.groupdict("")}
    site = Frame(function_name(found.get("function", "")), found["file"], int(found["line"]))
    frames = own_frames(attached_stack(section.body))
    report = Report(
        "assert",
        "assertion",
        frames if frames and frames[0].function == site.function else (site,),
        detail=found["expression"][: limits.NAME_LENGTH],
        text=section.excerpt,
    )
    return Piece("assertion", report)


def _announced(keywords: str, headline: str, parse: Parser, lead: str = "") -> Format:
    return Format(keywords, headline, parse, lead, Follows.A_HANDLERS_STACK)


def _check(section: Section) -> Piece:
    blamed, _, partner = section.body.partition(_BYSTANDER)[0].partition(_PARTNER)
    report = Report(
        "check",
        "assertion",
        past_check_functions(own_frames(attached_stack(blamed), exact=True)),
        detail=section.headline[1],
        case=case[1] if (case := _CASE.match(section.body)) else "",
        other_frames=own_frames(attached_stack(partner), exact=True),
        text=section.excerpt,
    )
    return Piece("assertion", report)


def _exception(section: Section) -> Piece | None:
    if _THROWN_BY_A_CHECK.match(section.source, section.headline.end()):
        return None
    report = Report("C++", "uncaught-exception", detail=section.headline[1], text=section.excerpt)
    return Piece("assertion", report)


def _glibc(kind: str) -> Parser:
    return lambda section: Piece("assertion", Report("glibc", kind, text=section.excerpt))


FORMATS = (
    _announced(
        "Assertion failed",
        rf"Assertion [`'\u2018](?!%s){_EXPRESSION}['\u2019] failed",
        _assertion,
        _GLIBC_PLACE,
    ),
    _announced(
        "Assertion failed",
        rf"Assertion failed: \({_EXPRESSION}\), function (?P<function>\S{{1,256}}), "
        rf"file {_FILE}, line {_LINE}",
        _assertion,
    ),
    _announced(
        "Assertion failed",
        rf"Assertion failed: {_EXPRESSION} \({_FILE}: (?P<function>\w{{1,256}}): {_LINE}\)",
        _assertion,
    ),
    _announced(
        "assertion failed",
        r"assertion failed:? \((?P<expression>(?:[^()]|\([^()]{0,20}\)){1,80})\)",
        _assertion,
        _GLIB_PLACE,
    ),
    # UCX, Ceph, glog, MPICH and Valkey.
    _announced(
        "Assertion failed", rf"Assertion `(?!%s){_EXPRESSION}' failed", _assertion, _LOGGERS_PLACE
    ),
    _announced(
        "FAILED assert(",
        rf"FAILED (?:ceph_)?assert\((?P<expression>{_IN_PARENTHESES})\)",
        _assertion,
        _LOGGERS_PLACE,
    ),
    _announced(
        "Check failed:",
        rf"Check failed: (?P<expression>{EXPRESSION})(?= )",
        _assertion,
        _LOGGERS_PLACE,
    ),
    _announced(
        "Assertion failed file",
        rf"Assertion failed in file {_FILE} at line {_LINE}: (?P<expression>{EXPRESSION})(?= )",
        _assertion,
    ),
    _announced("true ==", rf"==> {_FILE}:{_LINE} '{_EXPRESSION}' is not true", _assertion),
    Format(
        "ASSERTION",
        r"ASSERTION FAILED: ([\w!(<]\S{0,127}(?: (?:[=!<>]=|&&) \S{1,40}){0,3})(?= )",
        _check,
    ),
    _announced("free():", r"free\(\): double free detected", _glibc("double-free"), _NO_ARGUMENT),
    _announced(
        "double corruption", r"double free or corruption \(", _glibc("double-free"), _NO_ARGUMENT
    ),
    _announced("(): invalid", r"\(\): invalid pointer", _glibc("bad-free"), _NO_ARGUMENT),
    _announced("free():", rf"free\(\): {_DAMAGE}", _glibc("heap-corruption"), _NO_ARGUMENT),
    _announced("alloc():", rf"alloc\(\): {_DAMAGE}", _glibc("heap-corruption"), _NO_ARGUMENT),
    _announced(
        "prev_size", r"corrupted size vs\. prev_size", _glibc("heap-corruption"), _NO_ARGUMENT
    ),
    _announced("terminate throwing", rf"after throwing an instance of '{_TYPE}", _exception),
    _announced(
        "uncaught exception", rf"(?:with|due to) uncaught exception of type {_TYPE}", _exception
    ),
    _announced("smashing", r"\*\*\* stack smashing detected \*\*\*", _glibc("stack-corruption")),
    _announced(
        "*** overflow detected",
        r"\*\*\* buffer overflow detected \*\*\*",
        _glibc("buffer-overflow"),
    ),
)
