"""Finds the loop in which an input hangs, by running it again under fuzzers/sampler."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Iterator

from rocefuzz.reports.formats.sanitizers import NEVER_RETURNED
from rocefuzz.reports.loops import common_callers
from rocefuzz.reports.stacks import numbered_stacks
from rocefuzz.running import symbolizer
from rocefuzz.support import layout
from rocefuzz.support.errors import SetupError

_HEADING = "rocefuzz: samples:\n"
_FRAME = re.compile(r"    #\d+ 0x.*\n")
#: The sampler waits twice so long, and then samples for as long, all within the timeout.
_MS_FOR_A_SECOND_OF_TIMEOUT = 200


@contextlib.contextmanager
def variables(timeout: int) -> Iterator[dict[str, str]]:
    """The environment in which a target samples itself, and then ends."""
    library = layout.own_prefix() / layout.SAMPLER
    if not library.is_file():
        raise SetupError(f"{library} is missing; build it with `cmake --build --preset asan`")
    with open(library, "rb") as opened:
        # LD_PRELOAD cannot hold a path with a space or a colon in it.
        path = f"/proc/{os.getpid()}/fd/{opened.fileno()}"
        yield {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {path}".strip(),
            "ROCEFUZZ_SAMPLE_MS": str(timeout * _MS_FOR_A_SECOND_OF_TIMEOUT),
        }


def never_returned(log: str) -> str:
    """What the samples in such a run's log have in common, to add to the timeout's report.

    It is empty if the input ended before that, as one may that sleeps until a signal comes.
    """
    text = symbolizer.shared().symbolize("".join(_FRAME.findall(log.partition(_HEADING)[2])))
    lines = text.splitlines()
    stacks = list(numbered_stacks(" ".join(" ".join(lines).split())))
    shared = len(common_callers(stacks))
    if not shared:
        return ""
    calls = (line.split(maxsplit=1)[1] for line in lines[-shared:])
    return "".join([f"{NEVER_RETURNED}\n", *(f"    #{n} {call}\n" for n, call in enumerate(calls))])
