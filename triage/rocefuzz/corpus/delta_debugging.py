"""Making an input smaller while it keeps some property.

It walks the schema's descriptors, so a new step or field needs no code here. Candidates are tested
in batches, because starting a target costs as much as running a hundred programs.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable, Generator, Iterable, Iterator, Optional, Sequence, TypeVar

from rocefuzz.support.programs import Message, Schema, is_repeated

#: Gives the index of the first candidate that keeps the property, or None.
Test = Callable[[Sequence[bytes]], Optional[int]]
T = TypeVar("T")
#: Yields batches of candidates, and is sent a Test's answer to each. So many can share a process.
Search = Generator[Sequence[bytes], Optional[int], T]
#: The fields and list indexes that lead from a program to one of its messages.
Route = tuple[tuple[str, Optional[int]], ...]
#: A pass lists places; each place, when called, gives its candidates, simplest first.
Place = Callable[[], Iterable[bytes]]
Pass = Callable[[bytes], Sequence[Place]]

_BATCH = 48
_MAX_ITEMS_FOR_PAIRS = 12


def resume(search: Search[None], answer: int | None) -> Sequence[bytes]:
    """A search's next batch, which is empty at its end. The first answer is None."""
    try:
        return search.send(answer)
    except StopIteration:
        return []


def _chunk_sizes(count: int) -> Iterator[int]:
    """Powers of two, from one that covers `count` items down to 1."""
    return (1 << shift for shift in range(max(count - 1, 0).bit_length(), -1, -1))


def _chunks(count: int, size: int) -> list[slice]:
    """From the end, because later steps lean on earlier ones."""
    return [slice(max(0, end - size), end) for end in range(count, 0, -size)]


def _follow(message: Message, route: Route) -> Message:
    for name, index in route:
        message = getattr(message, name) if index is None else getattr(message, name)[index]
    return message


def _fields(message: Message, route: Route = ()) -> Iterator[tuple[Route, Any, Any]]:
    """Every field that is set, outermost first, but for the program's version and target."""
    for field, value in message.ListFields():
        if route or field.message_type is not None:
            yield route, field, value
        if field.message_type is not None:
            for index, item in enumerate(value) if is_repeated(field) else [(None, value)]:
                yield from _fields(item, (*route, (field.name, index)))


def _simpler_values(field: Any, value: Any) -> list[Any]:
    if field.type == field.TYPE_BYTES:
        cuts = {value[:size] for size in _chunk_sizes(len(value))} | {value[:-1], value[1:]}
        return sorted((cuts | {bytes(len(value))}) - {value}, key=lambda cut: (len(cut), cut))
    if field.enum_type is not None or isinstance(value, bool) or not isinstance(value, int):
        return []
    powers = [1 << shift for shift in range(abs(value).bit_length())]
    sizes = sorted({0, *powers, *(power + 1 for power in powers[6:13])})
    smaller = [size for size in sizes if size < abs(value)]
    return smaller if value > 0 else smaller + [-size for size in smaller[1:]]


class Shrinker:
    """Holds the smallest input so far, which stays good if the search is given up."""

    def __init__(self, data: bytes, schema: Schema | None, batch: int = _BATCH) -> None:
        self.best = data
        self._schema = schema
        self._batch = batch
        self._rejected: set[int] = set()

    def run(self, test: Test) -> bytes:
        """Shrinks until nothing helps."""
        search = self.search(thorough=True)
        batch = resume(search, None)
        while batch:
            batch = resume(search, test(batch))
        return self.best

    def search(self, thorough: bool) -> Search[None]:
        """Without `thorough`, it only removes bytes, in one round."""
        as_program = yield from self._normalize()
        while True:
            before = self.best
            for one_pass in self._program_passes() if as_program else self._byte_passes(thorough):
                # After a success, a pass goes on from the same place.
                position: int | None = 0
                while position is not None:
                    position = yield from self._first_success(one_pass(self.best), position)
            if self.best == before or not thorough:
                return

    def _normalize(self) -> Search[bool]:
        """Drops what the schema cannot name. Returns whether the input is a program without it."""
        program = self._schema.parse(self.best) if self._schema else None
        if program is None:
            return False
        program.DiscardUnknownFields()
        plain = program.SerializeToString()
        if plain != self.best and (yield [plain]) is None:
            return False
        self.best = plain
        return True

    def _first_success(self, places: Sequence[Place], start: int) -> Search[int | None]:
        candidates = (
            (position, candidate)
            for position in range(start, len(places))
            for candidate in places[position]()
            if candidate != self.best and hash(candidate) not in self._rejected
        )
        while batch := list(itertools.islice(candidates, self._batch)):
            index = yield [candidate for _, candidate in batch]
            self._rejected.update(hash(candidate) for _, candidate in batch[:index])
            if index is not None:
                position, self.best = batch[index]
                return position
        return None

    def _byte_passes(self, thorough: bool) -> Iterator[Pass]:
        for fill in (b"", b"\0") if thorough else (b"",):
            for size in _chunk_sizes(len(self.best)):
                yield functools.partial(_replace_bytes, size=size, fill=fill)

    def _program_passes(self) -> Iterator[Pass]:
        for size in _chunk_sizes(len(self._program(self.best).steps)):
            yield functools.partial(self._remove_steps, size=size)
        yield self._remove_fields
        yield self._simplify_values
        yield self._remove_pairs

    def _program(self, data: bytes) -> Message:
        assert self._schema
        return self._schema.parse(data)

    def _without(self, data: bytes, route: Route, name: str, *cuts: slice) -> list[bytes]:
        """The program less some items of a list, or less the whole field."""
        program = self._program(data)
        message = _follow(program, route)
        for cut in cuts:
            del getattr(message, name)[cut]
        if not cuts:
            message.ClearField(name)
        return [program.SerializeToString()]

    def _with_values(
        self, data: bytes, route: Route, field: Any, index: int | None, value: Any
    ) -> Iterator[bytes]:
        program = self._program(data)
        message = _follow(program, route)
        for simpler in _simpler_values(field, value):
            if index is None:
                setattr(message, field.name, simpler)
            else:
                getattr(message, field.name)[index] = simpler
            yield program.SerializeToString()

    def _remove_steps(self, data: bytes, size: int) -> list[Place]:
        cuts = _chunks(len(self._program(data).steps), size)
        return [functools.partial(self._without, data, (), "steps", cut) for cut in cuts]

    def _remove_pairs(self, data: bytes) -> list[Place]:
        """Some steps can only go together, as one that makes a thing and one that ends it."""
        count = len(self._program(data).steps)
        singles = _chunks(count, 1) if count <= _MAX_ITEMS_FOR_PAIRS else []
        pairs = itertools.combinations(singles, 2)
        return [functools.partial(self._without, data, (), "steps", *pair) for pair in pairs]

    def _remove_fields(self, data: bytes) -> list[Place]:
        places: list[Place] = []
        for route, field, value in _fields(self._program(data)):
            without = functools.partial(self._without, data, route, field.name)
            places.append(without)
            if route and is_repeated(field):
                sizes = list(_chunk_sizes(len(value)))[1:]
                cuts = [cut for size in sizes for cut in _chunks(len(value), size)]
                places += [functools.partial(without, cut) for cut in cuts]
        return places

    def _simplify_values(self, data: bytes) -> list[Place]:
        return [
            functools.partial(self._with_values, data, route, field, index, item)
            for route, field, value in _fields(self._program(data))
            if field.message_type is None
            for index, item in (enumerate(value) if is_repeated(field) else [(None, value)])
        ]


def _replace_bytes(data: bytes, size: int, fill: bytes) -> list[Place]:
    def replaced(cut: slice) -> list[bytes]:
        return [data[: cut.start] + fill * (cut.stop - cut.start) + data[cut.stop :]]

    return [functools.partial(replaced, cut) for cut in _chunks(len(data), size)]
