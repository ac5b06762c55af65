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
from rocefuzz.running.replay import TIMEOUT_SECONDS, Outcome
from rocefuzz.running.targets import Target
from rocefuzz.support.errors import SetupError

# LeakSanitizer cannot run under a debugger.
_OPTIONS = "symbolize=1:abort_on_error=1:detect_leaks=0"
_ENTRY = "LLVMFuzzerTestOneInput"
# gdb 13's own `frame function` misses frames in what clang 19 compiles.
_SELECT = (
    "python frames = [gdb.newest_frame()]; "
    "[frames.append(frame.older()) for frame in frames if frame.older()]; "
    "next((frame for frame in frames if frame.name() == {!r}), frames[0]).select()"
)


def _gdb_commands(report: Report | None) -> list[str]:
    """A fault stops gdb by its signal. A leak has no such moment: we stop at its allocation."""
    names = [frame.function for frame in report.frames] if report else []
    function = next((name for name in names if re.fullmatch(r"\w+", name)), _ENTRY)
    if report is None or "leak" in report.kind:
        return [f"break {function}", "run", "backtrace"]
    if "timeout" in report.kind:
        return ["handle SIGALRM stop nopass", "run", "backtrace"]
    return ["run", "backtrace", _SELECT.format(function), "frame"]


def debug(target: Target, data: bytes, outcome: Outcome) -> None:
    """Hands the terminal to gdb until the user leaves it."""
    if not shutil.which("gdb"):
        raise SetupError("gdb is not on PATH; install it with `apt-get install gdb`")
    report = next(iter(outcome.findings.values()), None)
    variables = {**target.variables(), "ASAN_SYMBOLIZER_PATH": symbolizer.find_symbolizer()}
    # libFuzzer's clock would take a pause at the prompt for a hang.
    timeout = TIMEOUT_SECONDS if report and "timeout" in report.kind else 0
    settings = ["set breakpoint pending on", "set pagination off", "set confirm off"]
    commands = [word for line in settings + _gdb_commands(report) for word in ("-ex", line)]
    sys.stdout.flush()
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        path = Path(folder, "input")
        path.write_bytes(data)
        words = [str(target.path), f"-timeout={timeout}", "-detect_leaks=0", str(path)]
        # Ctrl-C is now for gdb. A handler, unlike SIG_IGN, is not inherited.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            env = sanitizers.environment(variables, _OPTIONS)
            subprocess.run(["gdb", "-q", *commands, "--args", *words], env=env, check=False)
        finally:
            signal.signal(signal.SIGINT, previous)
