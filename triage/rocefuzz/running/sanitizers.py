"""The sanitizers' options, and what to tell a user whose sanitizer cannot run."""

from __future__ import annotations

import os
import re
import signal
from pathlib import Path
from typing import Mapping

from rocefuzz.support.errors import SetupError

# A start that fails for no stated reason may be bad luck with address randomization.
START_ATTEMPTS = 6

_DEFAULTS = {
    "ASAN_OPTIONS": "detect_stack_use_after_return=1:handle_sigill=1",
    "LSAN_OPTIONS": "",
    "MSAN_OPTIONS": "handle_sigill=1",
    "TSAN_OPTIONS": "",
    "UBSAN_OPTIONS": "",
}
# We read the reports, so these win over the user's options.
_REQUIRED = (
    "log_path=stderr:color=never:print_summary=1:stack_trace_format=DEFAULT:exitcode=77"
    ":halt_on_error=1"
)
_REQUIRED_OF_UBSAN = "print_stacktrace=1"
_TARGET_VARIABLES = (
    "CALLS COUNTS DESCRIBE EXPLAIN HOLD NOTES PASS_OVER PCAP PLUGINS PROFILES TIMEOUT TRACE "
    "TRACE_CALLS TRANSITIONS"
)

_FIXED_ADDRESSES = (
    "if address randomization is too wide for this clang, allow `setarch -R` "
    "(in Docker: --security-opt seccomp=unconfined) or build with clang 18 or later"
)
_REMEDIES = (
    (
        r"ReserveShadowMemoryRange failed|[Pp]erhaps you're using ulimit|can ?not mmap the shadow",
        "the sanitizer reserves terabytes of address space: lift the limit with "
        "`ulimit -v unlimited`, and keep vm.overcommit_memory at 0 or 1",
    ),
    (r"Shadow memory range interleaves|unexpected memory mapping", _FIXED_ADDRESSES),
    (
        r"LeakSanitizer has encountered a fatal error",
        "LeakSanitizer needs ptrace: run outside strace and gdb, give the container "
        "--cap-add SYS_PTRACE, or set ASAN_OPTIONS=detect_leaks=0",
    ),
    (r"ERROR: no interesting inputs", "fuzz a build with coverage feedback, as the asan preset is"),
    (r"ERROR: libFuzzer: file size exceeded", "lift the limit on file sizes (`ulimit -f`)"),
    (r"runtime does not come first|incompatible ASan runtimes", "unset LD_PRELOAD"),
    (r"error while loading shared libraries", "install that library (ci/setup does), or rebuild"),
    (
        r"Flag parsing failed|ERROR: Invalid value for [\w ]+ option|Sanitizer: ERROR: expected '='"
        r"|(Sanitizer:|ERROR:) [Ff]ailed to (read|parse) (supp|opt)",
        "correct ASAN_OPTIONS, LSAN_OPTIONS, MSAN_OPTIONS or UBSAN_OPTIONS",
    ),
)
_BROKEN = re.compile(r"rocefuzz: broken set-up: (.*)")


def environment(extra: Mapping[str, str], options: str = "symbolize=0") -> dict[str, str]:
    """Our environment as a target should get it, with `options` for every sanitizer."""
    env = dict(os.environ)
    for name in _TARGET_VARIABLES.split():
        env.pop(f"ROCEFUZZ_{name}", None)
    for name, defaults in _DEFAULTS.items():
        own = _REQUIRED_OF_UBSAN if name == "UBSAN_OPTIONS" else ""
        env[name] = ":".join(filter(None, (defaults, env.get(name), _REQUIRED, own, options)))
    # A target of the coverage build would leave default.profraw in the user's folder.
    return {**env, "LLVM_PROFILE_FILE": os.devnull, **extra}


def ending(status: int | None) -> str:
    """How a process ended, in words."""
    if status is None:
        return "stopped answering"
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def was_interrupted(log: str, status: int | None) -> bool:
    """Whether a process was told to end from outside, as Slurm tells every process of a job."""
    # libFuzzer's handler allocates, so it may hang or crash after these words. That is no finding.
    before, interrupted, _ = log.partition("libFuzzer: run interrupted; exiting")
    if "ERROR: " in before or "runtime error: " in before:
        return False
    return status == -signal.SIGTERM or bool(interrupted)


def check_setup(target: Path, log: str) -> None:
    """Raises SetupError if a failed run's log shows a broken set-up, and not a finding."""
    if broken := _BROKEN.search(log):
        raise SetupError(f"{target.name}: {broken[1]}")
    for pattern, remedy in _REMEDIES:
        if found := re.search(f"^.*(?:{pattern}).*$", log, re.MULTILINE):
            cause = re.sub(r"^==\d+== ?", "", found[0]).strip()
            raise SetupError(f"{target.name} cannot run: {cause}\nRemedy: {remedy}.")


def start_failure(target: Path, log: str, status: int | None) -> SetupError:
    """The error for a target that ends before its first input, again and again."""
    lines = [line for line in log.splitlines() if line.strip() and "DEADLYSIGNAL" not in line]
    said = "".join(f"\n  {line}" for line in lines[:8])
    crashed = status is not None and status < 0 or "DEADLYSIGNAL" in log
    remedy = _FIXED_ADDRESSES if crashed else "check that it is a libFuzzer target, or rebuild it"
    return SetupError(f"{target} {ending(status)} before its first input.{said}\nRemedy: {remedy}.")
