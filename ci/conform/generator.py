"""Writes post_send programs: valid traffic, then one of the situations, then more traffic."""

from __future__ import annotations

import itertools
import random
from typing import Iterator

from conform.situations import SITUATIONS
from conform.writer import Writer


def programs(seed: int) -> Iterator[tuple[str, str]]:
    """Names and texts, without end. Each situation has its turn on each of its transports."""
    turns = [(situation, kind) for situation, kinds in SITUATIONS for kind in kinds.split()]
    for number, (situation, kind) in enumerate(itertools.cycle(turns)):
        writer = Writer(random.Random(f"{seed} {number}"), kind)
        situation(writer)
        name = situation.__name__.replace("_", "-")
        yield f"{number:04}-{kind.lower()}-{name}", writer.text()
