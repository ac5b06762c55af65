"""Gives a function the same name, whichever compiler or tool printed it."""

from __future__ import annotations

import functools
import re

from . import limits
from .demangle import MANGLED, demangled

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
#: Hashes, closures and the "::" of type arguments.
_RUST_DECORATION = re.compile(
    r"::h[0-9a-f]{16}\b|\[[0-9a-f]{8,16}\]|::\{\{?(?:closure|async_\w+|impl|shim)[^}]*\}\}?|::(?=<)"
)
_RUST_ESCAPE = re.compile(r"_?\$LT\$|\$(?:GT|RF|BP|LP|RP|C|u[0-9a-f]{2})\$|\.\.")
_RUST_ESCAPES = {"LT": "<", "GT": ">", "RF": "&", "BP": "*", "LP": "(", "RP": ")", "C": ","}
#: "<Type as Trait>::method" or "<Type>::method".
_RUST_METHOD = re.compile(r"<[&*]?(?:mut |dyn |const )?([\w:]*)(?:.*? as ([\w:]+))?.*>(::\w+)")
_NAMES_REMEMBERED = 4096


def unqualified(function: str) -> str:
    """The name without class and namespace, as gcc prints one that is local to its file."""
    return function.rpartition("::")[2]


def _unescaped(match: re.Match[str]) -> str:
    code = match[0].strip("_$")
    return "::" if code == ".." else _RUST_ESCAPES.get(code) or chr(int(code[1:], 16))


def _without_rust_detail(symbol: str) -> str:
    """Rust's older mangling is C++'s with escapes, which LLVM's tool leaves in the name."""
    name = _RUST_DECORATION.sub("", _RUST_ESCAPE.sub(_unescaped, symbol))
    if method := _RUST_METHOD.match(name):
        owner, trait, function = method.groups("")
        return (owner if "::" in owner or not trait else trait) + function
    return name


@functools.lru_cache(_NAMES_REMEMBERED)
def function_name(symbol: str) -> str:
    """`symbol` without its return type, template arguments, parameters and suffixes."""
    if mangled := MANGLED.match(symbol):
        symbol = demangled(mangled[0])
    if _PLAIN.fullmatch(symbol):
        return symbol[: limits.NAME_LENGTH]
    name = _DECORATION.sub("", _without_rust_detail(symbol))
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
