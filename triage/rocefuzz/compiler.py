"""rocefuzz-cc and rocefuzz-c++: clang, with the sanitizers and the coverage that a target uses."""

from __future__ import annotations

import os
import sys
from typing import Sequence

_RUNTIME = "lib/rocefuzz/librocefuzz-cc-runtime.a"
# A tail call would drop a caller from the stack that a finding is bucketed by.
_STACKS = ["-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"]
_COVERAGE = [
    "-fsanitize-coverage=trace-pc-guard,trace-cmp",
    "-fprofile-instr-generate",
    "-fcoverage-mapping",
]
# The symbolizer of LLVM 14 takes a coverage record's name for that of a function at the
# same address. The records are never loaded, so they can be given addresses that no code has.
_RECORDS_AWAY = "-Wl,--section-start=__llvm_covfun=0x7000000000"
_NOT_LINKING = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}
#: The sanitizers' runtime cannot be part of these.
_WITHOUT_RUNTIME = {"-static", "-static-pie", "-r", "-m32", "-ffreestanding"}
_ONLY_ASKING = ("-print-", "--print-", "-dump", "--version", "--help")


def _sanitizers() -> list[str]:
    chosen = os.environ.get("ROCEFUZZ_SANITIZERS", "address,undefined")
    # These two need C++'s runtime, which a program in C lacks.
    return (
        [f"-fsanitize={chosen}", "-fno-sanitize=function,vptr"]
        if chosen
        else ["-fno-sanitize-link-runtime"]
    )


def _allowing_undefined(words: Sequence[str]) -> list[str]:
    """A shared library finds the sanitizers' runtime only in the executable."""
    return [*words, "-Wl,-z,undefs", "-Wl,--unresolved-symbols=ignore-all"]


def _whole(archive: str) -> str:
    return f"-Wl,--whole-archive,{archive},--no-whole-archive"


def arguments(words: Sequence[str], prefix: str) -> list[str]:
    """What the compiler gets for the user's `words`."""
    has_input = any(word == "-" or not word.startswith("-") for word in words)
    if (
        not has_input
        or _WITHOUT_RUNTIME & set(words)
        or any(word.startswith(_ONLY_ASKING) for word in words)
    ):
        return list(words)
    # The user's -fno-sanitize wins over ours, but not their wish for no frame pointers.
    ours = ["-Qunused-arguments", *_sanitizers(), *_COVERAGE]
    if _NOT_LINKING & set(words):
        return [*ours, *words, *_STACKS]
    ours += [_whole(os.path.join(prefix, _RUNTIME)), "-Wl,-u,__llvm_profile_write_file"]
    ours.append(_RECORDS_AWAY)
    if "-shared" in words:
        return [*ours, *_allowing_undefined(words), *_STACKS]
    return [*ours, "-Wl,--defsym=__lsan_default_options=rocefuzz_lsan_options", *words, *_STACKS]


def rust_flags(prefix: str) -> list[str]:
    """RUSTFLAGS for coverage feedback, which the stable rustc takes."""
    coverage = [
        f"-sanitizer-coverage-{what}" for what in ("level=3", "trace-pc-guard", "trace-compares")
    ]
    return [
        "-Cpasses=sancov-module",
        *(f"-Cllvm-args={word}" for word in coverage),
        "-Cdebuginfo=1",
        f"-Clink-arg={_whole(os.path.join(prefix, _RUNTIME))}",
    ]


def main(compiler: str, prefix: str) -> int:
    """Becomes the compiler, unless that fails."""
    if sys.argv[1:] == ["--rustflags"]:
        print(*rust_flags(prefix))
        return 0
    try:
        os.execvp(compiler, [compiler, *arguments(sys.argv[1:], prefix)])
    except OSError as error:
        print(
            f"{os.path.basename(sys.argv[0])}: cannot run {compiler}: {error.strerror}; "
            "install clang, or name it with ROCEFUZZ_CC and ROCEFUZZ_CXX",
            file=sys.stderr,
        )
    return 2
