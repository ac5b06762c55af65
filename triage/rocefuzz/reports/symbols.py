"""Gives a function the same name, whichever compiler or tool printed it."""

from __future__ import annotations

import re

from . import limits

_PLAIN = re.compile(r"[A-Za-z_][\w$]*")
_DECORATION = re.compile(
    r"(?:\(anonymous namespace\)|\{anonymous\})::|\[(?:abi:|clone )[^\]]*\]|^[\w-]+ thunk to "
    # The parameters of a function that holds a lambda, and the compiler's name for the lambda.
    r"|\([^()]*\)(?: const)?::(?:\$_\d+|['{]lambda\d*'?\([^()]*\)(?:#\d+\})?)(?=::)"
)
_OPERATOR = re.compile(r"\boperator(?: ?(?:\(\)|\[\]|[-+*/%^&|~!=<>]{1,3})| \w+)")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_TEMPLATE_DEPTH = 16
#: .isra.16, .part.0, .cold, .llvm.123, symbol versions and offsets.
_SUFFIX = re.compile(r"(?<=\w)(?:[.@]|\+0x).*")


def unqualified(function: str) -> str:
    """The name without class and namespace, as gcc prints one that is local to its file."""
    return function.rpartition("::")[2]


def function_name(symbol: str) -> str:
    """`symbol` without its return type, template arguments, parameters and suffixes."""
    if _PLAIN.fullmatch(symbol):
        return symbol[: limits.NAME_LENGTH]
    name = _DECORATION.sub("", symbol)
    operator = _OPERATOR.search(name)
    if operator:
        name = name[: operator.start()] + "operator"
    for _ in range(_TEMPLATE_DEPTH):
        name, removed = _TEMPLATE_ARGUMENTS.subn("", name)
        if not removed:
            break
    words = re.split("[(<]", name)[0].split()
    name = _SUFFIX.sub("", words[-1].lstrip("*&.")) if words else symbol.strip()
    if operator and name.endswith("operator"):
        name += operator[0][len("operator") :]
    return name[: limits.NAME_LENGTH]
