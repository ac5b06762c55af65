"""Running an input in gdb, stopped in the frame that is at fault."""

from __future__ import annotations

import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from rocefuzz.reports import Report
from rocefuzz.running import sanitizers, symbolizer
from rocefuzz.running.processes import Child
from rocefuzz.running.replay import TIMEOUT_SECONDS, Outcome
from rocefuzz.running.targets import Target
from rocefuzz.support.errors import SetupError, UserError

# LeakSanitizer cannot run under a debugger.
_OPTIONS = "symbolize=1:abort_on_error=1:detect_leaks=0"
_ENTRY = "LLVMFuzzerTestOneInput"
# gdb 13's own `frame function` misses frames in what clang 19 compiles.
_SELECT = (
    "python frames = [gdb.newest_frame()]; "
    "[frames.append(frame.older()) for frame in frames if frame.older()]; "
    "next((frame for frame in frames if frame.name() == {!r}), frames[0]).select()"
)
_HOLDING = re.compile(rb"rocefuzz: holding process (\d+), thread (\d+), the (\w+)\n")
_SELECT_THREAD = "python [t.switch() for t in gdb.selected_inferior().threads() if t.ptid[1] == {}]"
_SETTINGS = ("set breakpoint pending on", "set pagination off", "set confirm off")


def _function_at_fault(report: Report | None) -> str:
    names = [frame.function for frame in report.frames] if report else []
    return next((name for name in names if re.fullmatch(r"\w+", name)), _ENTRY)


def _gdb_commands(report: Report | None) -> list[str]:
    """A fault stops gdb by its signal. A leak has no such moment: we stop at its allocation."""
    function = _function_at_fault(report)
    if report is None or "leak" in report.kind:
        return [f"break {function}", "run", "backtrace"]
    if "timeout" in report.kind:
        return ["handle SIGALRM stop nopass", "run", "backtrace"]
    return ["run", "backtrace", _SELECT.format(function), "frame"]


def _run_gdb(commands: list[str], subject: list[str], env: dict[str, str] | None = None) -> None:
    words = [word for line in (*_SETTINGS, *commands) for word in ("-ex", line)]
    sys.stdout.flush()
    # Ctrl-C is now for gdb. A handler, unlike SIG_IGN, is not inherited.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        subprocess.run(["gdb", "-q", *words, *subject], env=env, check=False)
    finally:
        signal.signal(signal.SIGINT, previous)


def _debug_target(target: Target, path: Path, report: Report | None) -> None:
    variables = {**target.variables(), "ASAN_SYMBOLIZER_PATH": symbolizer.find_symbolizer()}
    # libFuzzer's clock would take a pause at the prompt for a hang.
    timeout = TIMEOUT_SECONDS if report and "timeout" in report.kind else 0
    words = [str(target.path), f"-timeout={timeout}", "-detect_leaks=0", str(path)]
    _run_gdb(_gdb_commands(report), ["--args", *words], sanitizers.environment(variables, _OPTIONS))


def _debug_program(target: Target, path: Path, report: Report | None) -> None:
    """The target holds the process that is at fault where it stands, and gdb attaches to that."""
    # A failure by timing is known as one only after the process has gone.
    occasion = "finding" if report and "by-timing" not in report.detail else "failure"
    env = sanitizers.environment({**target.variables(), "ROCEFUZZ_HOLD": occasion})
    with Child([str(target.path), f"-timeout={TIMEOUT_SECONDS}", str(path)], env) as child:
        log = b""
        while not (held := _HOLDING.search(log)):
            if (chunk := child.read()) is None:
                raise UserError("no process fails with this input, so gdb has none to stop in")
            log += chunk
        process, thread, side = (word.decode() for word in held.groups())
        select = [_SELECT_THREAD.format(thread), _SELECT.format(_function_at_fault(report))]
        _run_gdb([rf"echo This is the {side}.\n", *select, "backtrace", "frame"], ["-p", process])


def debug(target: Target, data: bytes, outcome: Outcome) -> None:
    """Hands the terminal to gdb until the user leaves it."""
    if not shutil.which("gdb"):
        raise SetupError("gdb is not on PATH; install it with `apt-get install gdb`")
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        path = Path(folder, "input")
        path.write_bytes(data)
        report = next(iter(outcome.findings.values()), None)
        (_debug_program if target.programs else _debug_target)(target, path, report)
