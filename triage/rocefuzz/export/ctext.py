"""Post and laying out C."""

from __future__ import annotations

import re
from typing import Iterable, Mapping, Sequence

WIDTH = 100
INDENT = "    "

_BREAK = re.compile(r"(?<=,) | (?<= \| )")
_SMALL = 1 << 16
_LARGEST_SIGNED = (1 << 63) - 1
_BYTES_A_LINE = 20


def number(value: int) -> str:
    if value < _SMALL:
        return str(value)
    return f"{value:#x}{'U' if value > _LARGEST_SIGNED else ''}"


def plus(base: str, offset: int) -> str:
    return f"{base} {'-' if offset < 0 else '+'} {number(abs(offset))}" if offset else base


def choice(prefix: str, names: Mapping[int, str], value: int) -> str:
    """An enum's value."""
    return prefix + names[value] if value in names else number(value)


def union(prefix: str, names: Iterable[str]) -> str:
    """A mask of these flags. Bits that have no name are given as a number."""
    return " | ".join(name if name[0].isdigit() else prefix + name for name in names) or "0"


def flags(prefix: str, names: Mapping[int, str], value: int) -> str:
    """A mask. `names` is by bit number."""
    known = [bit for bit in names if value >> bit & 1]
    rest = value & ~sum(1 << bit for bit in known)
    return union(prefix, [names[bit] for bit in known] + ([f"{rest:#x}"] if rest else []))


def numbered(words: str, first: int = 0) -> dict[int, str]:
    """The names of consecutive numbers; `-` skips one."""
    return {value: name for value, name in enumerate(words.split(), first) if name != "-"}


def members(fields: Mapping[str, object]) -> str:
    """The inside of an initializer. A member that is 0 is left out."""
    texts = {name: number(v) if isinstance(v, int) else str(v) for name, v in fields.items()}
    return ", ".join(f".{name} = {text}" for name, text in texts.items() if text != "0") or "0"


def pointer(struct: str, fields: Mapping[str, object]) -> str:
    return f"&(struct {struct}){{{members(fields)}}}"


def wrap(text: str, indent: str = INDENT) -> list[str]:
    """One statement, broken after commas and bars so that what belongs together stays together."""
    parts = _BREAK.split(text)
    # How deep the break before each part is. A bar binds more tightly than a comma.
    depths, depth = [-1], 0
    for part in parts:
        depth += sum(map(part.count, "({")) - sum(map(part.count, ")}"))
        depths.append(2 * depth + part.endswith("|"))
    lines, line_depth = [indent + parts[0]], -1
    levels: list[int] = []
    for at in range(1, len(parts)):
        end = next((i for i in range(at + 1, len(parts)) if depths[i] <= depths[at]), len(parts))
        fits = len(" ".join([lines[-1], *parts[at:end]])) <= WIDTH
        if fits and depths[at] >= line_depth:
            lines[-1] += " " + parts[at]
            continue
        line_depth = depths[at]
        levels = [level for level in levels if level < line_depth] + [line_depth]
        lines.append(indent + INDENT * len(levels) + parts[at])
    return lines


def call_with_items(start: str, items: Sequence[str]) -> list[str]:
    """A call whose last arguments, if they are long, each begin a line."""
    line = f"{INDENT}{start}, {', '.join(items)});"
    if len(line) <= WIDTH:
        return [line]
    ends = [","] * (len(items) - 1) + [");"]
    rows = (wrap(item + end, INDENT * 2) for item, end in zip(items, ends))
    return [f"{INDENT}{start},", *(line for row in rows for line in row)]


def _plain(text: str) -> str:
    return "".join(c if " " <= c <= "~" else "_" for c in text)


def comment(lines: Iterable[str], indent: str = "") -> list[str]:
    """A comment that no text can end early, or continue on the next line."""
    safe = [re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", _plain(x)) for x in lines]
    safe = [re.sub(r"\\\s*$", "\\\\.", line) for line in safe]
    rows = [f"{indent}{' *' if at else '/*'} {line}".rstrip() for at, line in enumerate(safe)]
    return [*rows[:-1], rows[-1] + " */"]


def string(text: str) -> str:
    return '"' + re.sub(r'[\\"?]', r"\\\g<0>", _plain(text)) + '"'


def byte_strings(data: bytes) -> list[str]:
    """Literals that together hold `data`."""
    starts = range(0, len(data), _BYTES_A_LINE)
    return [
        '"\\x' + data[at : at + _BYTES_A_LINE].hex(" ").replace(" ", "\\x") + '"' for at in starts
    ]
