"""`rocefuzz exec` on this host, by wall time. Each figure takes turns with its baseline."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from statistics import median
from typing import Iterator

from measure.bench.guest import result_in
from measure.bench.session import Bench
from measure.bench.speed import WRITE_BYTES, helper
from measure.figures import Figure
from measure.project import ROOT, built, run

_ROUNDS = 9
_WRITE_BW = f"ib_write_bw -F -m 4096 -s {WRITE_BYTES} -n 10000"
_BANDWIDTH_COLUMN = 3
_MEBIBYTE = 1 << 20
_ENGINE_SECONDS = 0.1
_FEW_IDS, _MANY_IDS = 100, 5000
_GOAL_BANDWIDTH_SHARE = 0.7
_GOAL_CONNECT_COST = 1.5


def _under_exec(*command: object) -> str:
    rocefuzz = built("release", "rocefuzz_exec").root / "bin" / "rocefuzz"
    return run(rocefuzz, "exec", "--isolate", "--", *command).stdout


def _write_bw() -> float:
    """In bytes a nanosecond."""
    with tempfile.NamedTemporaryFile("w", suffix=".log") as log:
        pair = ROOT / "tests" / "exec" / "pair.sh"
        print(_under_exec(pair, _WRITE_BW, f"{_WRITE_BW} 127.0.0.1"), file=log, flush=True)
        return result_in(Path(log.name), _BANDWIDTH_COLUMN) * _MEBIBYTE / 1e9


def _round() -> dict[str, float]:
    engines = json.loads(run(helper("release", "bench_engine"), _ENGINE_SECONDS).stdout)
    connect = helper("release", "bench_connect")
    return {
        "engines": WRITE_BYTES / engines["write_ns"],
        "exec": _write_bw(),
        "few": float(_under_exec(connect, _FEW_IDS)),
        "many": float(_under_exec(connect, _MANY_IDS)),
    }


def figures(bench: Bench) -> Iterator[Figure]:
    rounds = bench.once("host", lambda: [_round() for _ in range(_ROUNDS)])
    usual = {key: median(one[key] for one in rounds) for key in rounds[0]}
    share, cost = usual["exec"] / usual["engines"], usual["many"] / usual["few"]
    yield Figure(
        "ib_write_bw under exec",
        f"{usual['exec']:.2f} GB/s, or {share:.0%}",
        f"two engines in one process: {usual['engines']:.2f} GB/s",
        f"{_GOAL_BANDWIDTH_SHARE:.0%}",
        share >= _GOAL_BANDWIDTH_SHARE,
        rounds,
    )
    yield Figure(
        f"Connecting {_MANY_IDS:,} ids, for each",
        f"{usual['many'] / 1000:.0f} us, or {cost:.2f} times",
        f"{_FEW_IDS} ids: {usual['few'] / 1000:.0f} us",
        f"{_GOAL_CONNECT_COST} times",
        cost <= _GOAL_CONNECT_COST,
    )
