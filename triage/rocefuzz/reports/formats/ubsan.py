"""UBSan's "runtime error" lines, with or without a stack."""

from __future__ import annotations

from .. import limits
from ..model import Frame, Report
from ..runtime import own_frames
from ..sections import Format, Piece, Section
from ..stacks import attached_stack
from .words import classify

_ACCESS = r"(?:[a-z-]+ ){1,4}"
#: gcc and clang word some of these differently, and the values in them vary.
_KINDS = {
    r"(signed integer overflow|negation of|division of \S+ by -1)": "signed-integer-overflow",
    "unsigned integer overflow": "unsigned-integer-overflow",
    "division by zero": "division-by-zero",
    "shift exponent|left shift of": "invalid-shift",
    r"index \S+ out of bounds": "index-out-of-bounds",
    "null pointer passed as argument": "null-argument",
    "null pointer returned": "null-return",
    "applying (non-)?zero offset|pointer index expression": "pointer-overflow",
    "(addition|subtraction) of unsigned offset": "pointer-overflow",
    _ACCESS + "null pointer": "null-dereference",
    _ACCESS + "misaligned address|assumption of": "misaligned-access",
    _ACCESS + r"address \S+ with insufficient space": "insufficient-object-size",
    _ACCESS + r"address \S+ which does not point": "bad-cast",
    "load of value": "invalid-value",
    "variable length array bound": "invalid-vla-bound",
    "execution reached": "unreachable-code",
    "implicit conversion": "implicit-conversion",
    "passing zero to": "invalid-builtin-argument",
    "call to function": "wrong-function-type",
    r"(value )?\S+ is outside the range": "float-cast-overflow",
}
_PLACE = (
    r"(?:.* )?(?:(?P<file>[^\s:]+\.\w+):(?P<line>\d{1,9})(?::\d+)?"
    r"|<unknown>|\(\S+\+0x[0-9a-f]+\)): $"
)
_MESSAGE_LENGTH = 200


def _runtime_error(section: Section) -> Piece:
    place = section.lead
    kind = classify(section.body[:_MESSAGE_LENGTH], _KINDS, "undefined-behavior")
    stack = attached_stack(section.body)
    frames = own_frames(stack)
    if place["file"] and not frames:
        frames = (Frame("", place["file"][-limits.NAME_LENGTH :], int(place["line"])),)
    return Piece("undefined", Report("UBSan", kind, frames, text=section.excerpt), stack)


FORMATS = (Format("error: runtime", r"runtime error: ", _runtime_error, _PLACE),)
