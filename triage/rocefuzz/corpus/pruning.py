"""Removing most of what a program does not need, with few runs.

Delta debugging ends at a minimum, and pays for most of its runs with a byte or two. Here each part
has a chance of being needed. A candidate leaves out the parts that promise the most bytes, a
failure raises their chances, and the search ends when no candidate promises enough.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

from rocefuzz.corpus.delta_debugging import Search
from rocefuzz.support.programs import Message, Schema, is_repeated

#: What a run must be expected to save.
_WORTHWHILE_BYTES = 4
#: The chances that a part is needed, before any run.
_STEP, _FIELD = 0.22, 0.3
_CERTAIN = 0.999
_BYTES_OF_A_NUMBER = 2


@dataclass(eq=False)
class _Part:
    #: The index of its step, or None in the set-up.
    step: int | None
    #: The fields that lead to it from there. A whole step has none.
    route: tuple[str, ...]
    size: int
    needed: float


def _most_promising(parts: Sequence[_Part]) -> tuple[Sequence[_Part], float]:
    """The parts to leave out next, and the chance that this works."""
    order = sorted(parts, key=lambda part: part.size / math.log(1 - part.needed))
    count, chance, size = 0, 1.0, 0
    for part in order:
        if (size + part.size) * (1 - part.needed) <= size:
            break
        count, chance, size = count + 1, chance * (1 - part.needed), size + part.size
    return order[:count] if size * chance >= _WORTHWHILE_BYTES else [], chance


def _steps(program: Message) -> list[_Part]:
    sizes = (step.ByteSize() + _BYTES_OF_A_NUMBER for step in program.steps)
    return [_Part(at, (), size, _STEP) for at, size in enumerate(sizes)]


def _fields_of(message: Message, step: int | None, route: tuple[str, ...]) -> Iterator[_Part]:
    for field, value in message.ListFields():
        items = value if is_repeated(field) else [value]
        size = sum(_BYTES_OF_A_NUMBER + _content_size(item) for item in items)
        yield _Part(step, (*route, field.name), size, _FIELD)


def _content_size(value: object) -> int:
    if isinstance(value, (bytes, str)):
        return len(value)
    return 0 if isinstance(value, int) else int(getattr(value, "ByteSize")())


def _fields(program: Message) -> list[_Part]:
    """Those of the set-up, and of each step's action."""
    parts = list(_fields_of(program.setup, None, ()))
    for at, step in enumerate(program.steps):
        if action := step.WhichOneof("action"):
            parts += _fields_of(getattr(step, action), at, (action,))
    return parts


class Pruner:
    """Holds the smallest form of a program so far."""

    def __init__(self, data: bytes, schema: Schema) -> None:
        self.best = data
        self._parse = schema.program_class.FromString

    def search(self) -> Search[None]:
        yield from self._prune(_steps)
        yield from self._prune(_fields)

    def _prune(self, parts_of: Callable[[Message], list[_Part]]) -> Search[None]:
        start = self.best
        gone: list[_Part] = []
        left = parts_of(self._parse(start))
        while (choice := _most_promising(left))[0]:
            chosen, chance = choice
            candidate = self._without(start, [*gone, *chosen])
            if (yield [candidate]) is None:
                for part in chosen:
                    part.needed = min(part.needed / (1 - chance), _CERTAIN)
            else:
                self.best = candidate
                gone += chosen
                left = [part for part in left if part not in chosen]

    def _without(self, data: bytes, parts: Sequence[_Part]) -> bytes:
        program = self._parse(data)
        for part in sorted(parts, key=lambda part: -(part.step or 0)):
            if not part.route:
                del program.steps[part.step]
                continue
            owner = program.setup if part.step is None else program.steps[part.step]
            for name in part.route[:-1]:
                owner = getattr(owner, name)
            owner.ClearField(part.route[-1])
        return bytes(program.SerializeToString())
