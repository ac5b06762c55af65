"""Single-line changes to the engine's core, drawn at random."""

from __future__ import annotations

import difflib
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, NamedTuple

from measure.project import ROOT
from rocefuzz.support.errors import UserError

FOLDERS = ("base", "wire", "objects", "transport", "cm", "device")

_NO_CODE = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|^[ ]*\#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(r"\w+|->|&&|\|\||<<=?|>>=?|\+\+|--|[-+*/%&|^<>=!]=|\S")
_ENDS_CLAUSE = re.compile(r"&&|\|\||[?:,;{}]|return|(?:[-+*/%&|^]|<<|>>)?=")
_OTHER_BOUND = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
#: A call, an assignment or a count on a line of its own. A declaration starts with two words.
_STATEMENT = re.compile(
    r"(?:(?<=[;{}):])|(?<=else))\s*\n +"
    r"(?!return\b|for\b|if\b|\w+ +[*\w])((?:\(void\)|[-+*\w])[^;{}\n]*(?:\{[^;\n]*\}\)?)?;) *$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Mutant:
    name: str
    patch: str

    @property
    def files(self) -> list[str]:
        return re.findall(r"^\+\+\+ b/(\S+)", self.patch, re.MULTILINE)

    @property
    def folder(self) -> str:
        return self.files[0].split("/")[1]

    @staticmethod
    def read(path: Path) -> Mutant:
        mutant = Mutant(path.stem, path.read_text())
        core = tuple(f"engine/{folder}/" for folder in FOLDERS)
        if not mutant.files or not all(file.startswith(core) for file in mutant.files):
            raise UserError(f"{path} is no patch of the engine's core")
        return mutant


class Change(NamedTuple):
    start: int
    end: int
    text: str
    kind: str


def _clause_end(words: list[str], at: int, step: int) -> int:
    """The last token of the clause that starts at `at`, in the direction of `step`."""
    opening, closing = ("([", ")]")[::step]
    depth = 0
    while depth or not (words[at] in closing or _ENDS_CLAUSE.fullmatch(words[at])):
        depth += (words[at] in opening) - (words[at] in closing)
        at += step
    return at - step


def _clauses(words: list[str]) -> Iterator[tuple[int, int, str]]:
    """The first and last token of each clause, and the value that drops it, if it has company."""
    for at, word in enumerate(words):
        neutral = {"&&": "1", "||": "0"}.get(word, "")
        if neutral or word == "?":
            yield _clause_end(words, at - 1, -1), at - 1, neutral
        if neutral:
            yield at + 1, _clause_end(words, at + 1, 1), neutral
        if word in ("if", "while"):
            yield at + 2, _clause_end(words, at + 2, 1), ""


def changes(source: str) -> list[Change]:
    """Each way to negate or drop a clause, to move a bound, or to delete a statement."""
    code = _NO_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), source)
    tokens = list(_TOKEN.finditer(code))
    found = {
        Change(*token.span(), _OTHER_BOUND[token[0]], "bound")
        for token in tokens
        if token[0] in _OTHER_BOUND
    }
    for first, last, neutral in _clauses([token[0] for token in tokens]):
        start, end = tokens[first].start(), tokens[last].end()
        if first <= last and "\n" not in code[start:end]:
            found.add(Change(start, end, f"!({source[start:end]})", "negate"))
            found.update([Change(start, end, neutral, "drop")] if neutral else [])
    for match in _STATEMENT.finditer(code):
        if re.search(r"[(=]|\+\+|--", match[1]):
            found.add(Change(*match.span(1), ";", "delete"))
    return sorted(found)


def _mutant(path: Path, source: str, change: Change) -> Mutant:
    changed = source[: change.start] + change.text + source[change.end :]
    file = path.relative_to(ROOT)
    old, new = (text.splitlines(keepends=True) for text in (source, changed))
    before = source[: change.start].split("\n")
    name = f"{path.parent.name}-{path.name}-{len(before)}-{len(before[-1]) + 1}-{change.kind}"
    return Mutant(name, "".join(difflib.unified_diff(old, new, f"a/{file}", f"b/{file}")))


def draw(seed: int) -> Iterator[Mutant]:
    """All mutants, in the seed's order. Each is as likely as any other to come next."""
    paths = [path for name in FOLDERS for path in sorted(ROOT.glob(f"engine/{name}/*.[ch]"))]
    sources = {path: path.read_text() for path in paths}
    places = [(path, change) for path in paths for change in changes(sources[path])]
    random.Random(seed).shuffle(places)
    return (_mutant(path, sources[path], change) for path, change in places)
