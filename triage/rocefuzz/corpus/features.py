"""What each input covers, and the smallest set of inputs that covers it all.

A feature is what libFuzzer counts as one: an edge of the code, roughly how often it is taken, a
protocol transition, or a level of stack depth.
"""

from __future__ import annotations

import functools
import heapq
import operator
import re
import tempfile
import threading
from pathlib import Path
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence

from rocefuzz.running.replay import Ending, Runner, write_numbered
from rocefuzz.support.errors import UserError

_FEATURES = re.compile(r"^FT (\d+)(.*)\nCOV ", re.MULTILINE)
_ONE = ord("1")
# What one more file costs, in bytes, when we weigh many small inputs against few large ones.
_BYTES_A_FILE = 16

_count_bits: Callable[[int], int] = getattr(int, "bit_count", lambda mask: bin(mask).count("1"))


class Measurement(NamedTuple):
    #: Each input's features as libFuzzer writes them, each after a space; or None if it failed.
    lines: list[str | None]
    #: Of the first process, which has run all inputs if its status is 0.
    ending: Ending


def numbers(line: str) -> list[int]:
    return list(map(int, line.split()))


def has_all(line: str | None, wanted: Iterable[int]) -> bool:
    text = f"{line} "
    return line is not None and all(f" {feature} " in text for feature in wanted)


def measure(runner: Runner, batch: Sequence[bytes], hit_counts: bool) -> Measurement:
    """Runs at least one input. It uses a part of libFuzzer's merge."""
    endings = []
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        paths = write_numbered(Path(folder), batch)
        control = Path(folder, "control")
        results = "\n".join([str(len(paths)), "0", *paths, ""])
        flags = ["-merge_inner=2", f"-merge_control_file={control}"]
        flags += [f"-use_counters={hit_counts:d}"]
        flags += [f"-max_len={max(map(len, batch)) + 1}", f"-exact_artifact_path={folder}/crash"]
        # After a crash, a new process goes on behind the input that is marked as started.
        for _ in batch:
            rewind = functools.partial(control.write_text, results)
            endings.append(runner.execute(flags, "MERGE-INNER", rewind))
            status = endings[-1].status
            results = control.read_text()
            at_last = f"\nSTARTED {len(batch) - 1} " in results
            if status == 0 or at_last:
                break
        # libFuzzer does not notice a failed write, and a missing line would pass for a crash.
        if not at_last or not results.endswith("\n") or (status == 0 and not _ends_well(results)):
            raise UserError(
                f"cannot write to {Path(folder).parent}: its disk is full, or `ulimit -f` is too "
                "low; TMPDIR names another folder"
            )
    found = {int(index): words for index, words in _FEATURES.findall(results)}
    return Measurement([found.get(index) for index in range(len(batch))], endings[0])


def _ends_well(results: str) -> bool:
    """Whether the last input that was started has its result."""
    return results.rfind("\nCOV ") > results.rfind("\nSTARTED ")


class FeatureSpace:
    """Turns lists of libFuzzer's sparse feature numbers into compact sets, held as integers."""

    def __init__(self) -> None:
        self._places: dict[int, int] = {}
        self._lock = threading.Lock()

    def mask(self, features: Sequence[int]) -> int:
        with self._lock:
            for feature in set(features).difference(self._places):
                self._places[feature] = len(self._places)
            digits = bytearray(b"0" * (len(self._places) + 1))
        for place in map(self._places.__getitem__, features):
            digits[place] = _ONE
        return int(digits[::-1], 2)

    def features(self, mask: int) -> list[int]:
        """The reverse of `mask`, for a process whose places differ from ours."""
        with self._lock:
            return [one for one, digit in zip(self._places, bin(mask)[:1:-1]) if digit == "1"]


def size(mask: int) -> int:
    return _count_bits(mask)


def union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def cover(masks: Mapping[bytes, int]) -> list[bytes]:
    """Few and small inputs that have all the features between them, the most useful first."""

    def cost(data: bytes, gain: int) -> float:
        return (len(data) + _BYTES_A_FILE) / gain

    # Greedy by bytes for each new feature. Gains only fall, so a stale one is a safe bound.
    heap = [(cost(data, size(mask)), data) for data, mask in masks.items() if mask]
    heapq.heapify(heap)
    missing, chosen = union(masks.values()), []
    while missing:
        _, data = heapq.heappop(heap)
        if gain := size(masks[data] & missing):
            if heap and (cost(data, gain), data) > heap[0]:
                heapq.heappush(heap, (cost(data, gain), data))
            else:
                chosen.append(data)
                missing &= ~masks[data]
    return _without_redundant(chosen, masks)


def _without_redundant(chosen: Sequence[bytes], masks: Mapping[bytes, int]) -> list[bytes]:
    """An early choice may add nothing to the later ones. The largest are dropped first."""
    order = sorted(chosen, key=len, reverse=True)
    after = [0]
    for data in reversed(order):
        after.append(after[-1] | masks[data])
    kept: dict[bytes, None] = {}
    before = 0
    for data, rest in zip(order, after[-2::-1]):
        if masks[data] & ~(before | rest):
            kept[data] = None
            before |= masks[data]
    return [data for data in chosen if data in kept]
