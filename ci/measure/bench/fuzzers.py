"""The fuzzers that are compared: ours, libFuzzer's own byte mutation, and plain AFL++."""

from __future__ import annotations

import functools
import os
import threading
from pathlib import Path

from measure.bench.budget import Job
from measure.canaries.patches import Canary
from measure.project import ROOT, built, run
from rocefuzz.campaign.fuzzer import TUNING
from rocefuzz.corpus import discovery, inputs
from rocefuzz.running import replay, sanitizers
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import files
from rocefuzz.support.layout import Build

_building = threading.Lock()


@functools.cache
def clean_catalog() -> Catalog:
    """The targets without a canary."""
    return Catalog(built("asan", "rocefuzz_targets"))


def write_seeds(target: str, folder: Path) -> Path:
    """Puts a target's shipped seeds into `folder`, as bytes."""
    catalog = clean_catalog()
    folder.mkdir(parents=True, exist_ok=True)
    for shipped in catalog.build.corpus(target, "seeds"):
        for path in discovery.files_below(shipped):
            (folder / path.stem).write_bytes(inputs.load_one(path, catalog).data)
    return folder


class LibFuzzer:
    """Our targets as they are, with the flags that `rocefuzz fuzz` gives them."""

    name = "rocefuzz"
    link_flags = ""

    def clean_build(self) -> Path:
        return clean_catalog().build.root

    def build(self, canary: Canary, folder: Path) -> Build:
        with _building:
            canary.build(self.clean_build(), folder, self.link_flags)
        return Build(folder)

    def job(self, target: Target, folder: Path, seed: int, *corpora: Path) -> Job:
        """The inputs that it keeps go to `corpus` in `folder`."""
        (folder / "corpus").mkdir(parents=True)
        flags = [f"-seed={seed}", f"-timeout={replay.TIMEOUT_SECONDS}", *TUNING]
        flags += [f"-max_len={target.max_len}", "-print_final_stats=1"]
        return Job([target.path, *flags, "corpus", *corpora], folder)

    def finding(self, job: Job) -> Path | None:
        kinds = ("crash", "leak", "timeout", "oom")
        return next((path for kind in kinds for path in job.folder.glob(f"{kind}-*")), None)


class ByteMutation(LibFuzzer):
    """The same objects, linked so that libFuzzer does not see our mutator."""

    name = "bytes"
    link_flags = "-Wl,--wrap=LLVMFuzzerCustomMutator,--wrap=LLVMFuzzerCustomCrossOver"


class Afl(LibFuzzer):
    """The same sources and sanitizers, with AFL++'s feedback from the code under test."""

    name = "afl"

    @functools.cache
    def clean_build(self) -> Path:
        run("ci/setup", "bench")
        folder = ROOT / "build" / "afl"
        parts = ("engine", "fuzzers/plugins", "examples")
        allowed = "".join(f"src: *{part}/*\n" for part in parts)
        files.write_atomically(folder / "allowed", allowed.encode())
        # The compiler reads these again when a canary is built.
        os.environ.update(AFL_LLVM_ALLOWLIST=str(folder / "allowed"), AFL_QUIET="1")
        options = ["-DCMAKE_C_COMPILER=afl-clang-fast", "-DCMAKE_CXX_COMPILER=afl-clang-fast++"]
        options += ["-DROCEFUZZ_FEEDBACK=OFF", "-DROCEFUZZ_TESTS=OFF"]
        run("cmake", "--preset", "asan", "-B", folder, *options)
        run("ninja", "-C", folder, "rocefuzz_generated")
        return folder

    def job(self, target: Target, folder: Path, seed: int, *corpora: Path) -> Job:
        (seeds,) = corpora
        env = sanitizers.environment({}, "symbolize=0:abort_on_error=1")
        for name in ("LSAN_OPTIONS", "MSAN_OPTIONS"):
            del env[name]  # AFL++ insists on exit codes of its own there.
        switches = ["BENCH_UNTIL_CRASH", "EXIT_ON_SEED_ISSUES", "NO_UI", "NO_AFFINITY"]
        switches += ["SKIP_CPUFREQ", "I_DONT_CARE_ABOUT_MISSING_CRASHES"]
        env.update({f"AFL_{name}": "1" for name in switches})
        flags = ["-i", seeds, "-o", "out", "-s", seed, "-t", 1000]
        return Job(["afl-fuzz", *flags, "--", target.path], folder, env)

    def finding(self, job: Job) -> Path | None:
        return next(job.folder.glob("out/*/crashes/id:*"), None)


OURS = LibFuzzer()
RIVALS = (ByteMutation(), Afl())
