"""ci/oss-fuzz/build.sh under OSS-Fuzz's variables, and the corpus under each sanitizer."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TARGETS = sorted(path.name for path in (ROOT / "corpus").iterdir() if path.is_dir())
BASE_FLAGS = "-O1 -fno-omit-frame-pointer -gline-tables-only"
FATAL = (
    "array-bounds,bool,builtin,enum,function,integer-divide-by-zero,null,object-size,return,"
    "returns-nonnull-attribute,shift,signed-integer-overflow,unreachable,vla-bound,vptr"
)
FLAGS = {
    "address": "-fsanitize=address -fsanitize-address-use-after-scope -fsanitize=fuzzer-no-link",
    "undefined": f"-fsanitize={FATAL},unsigned-integer-overflow -fno-sanitize-recover={FATAL} "
    "-fsanitize=fuzzer-no-link",
    "memory": "-fsanitize=memory -fsanitize-memory-track-origins -fsanitize=fuzzer-no-link",
    "coverage": "-fprofile-instr-generate -fcoverage-mapping -pthread",
}
RUNTIMES = re.compile(
    r"(ld-linux[-\w]*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|c\+\+|c\+\+abi))\.so\b"
)


def targets_of(out):
    """MSan cannot follow rdma-core's archives, so its build has no verbs workload."""
    return [name for name in TARGETS if (out.name, name) != ("memory", "kv")]


def compilers(build_dir):
    cache = (build_dir / "CMakeCache.txt").read_text()
    return {
        variable: re.search(rf"^CMAKE_{language}_COMPILER:\w+=(.*)$", cache, re.M).group(1)
        for variable, language in (("CC", "C"), ("CXX", "CXX"))
    }


@pytest.fixture(scope="module", params=FLAGS)
def out(request, build_dir, tmp_path_factory):
    """$OUT after it has been moved, with the build folder gone."""
    folder = tmp_path_factory.mktemp(request.param)
    flags = f"{BASE_FLAGS} {FLAGS[request.param]}"
    for name in ("out", "work"):
        (folder / name).mkdir()
    variables = {
        **compilers(build_dir),
        "CFLAGS": flags,
        "CXXFLAGS": flags,
        "SANITIZER": request.param,
        "LIB_FUZZING_ENGINE": "-fsanitize=fuzzer",
        "SRC": str(ROOT.parent),
        "OUT": str(folder / "out"),
        "WORK": str(folder / "work"),
    }
    result = subprocess.run(
        ["bash", "-eu", ".clusterfuzzlite/build.sh"],
        cwd=ROOT,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    shutil.rmtree(folder / "work")
    yield (folder / "out").rename(folder / request.param)
    shutil.rmtree(folder)


def test_every_target_runs_its_seed_zip_and_then_fuzzes(out, tmp_path):
    variables = {"LLVM_PROFILE_FILE": str(tmp_path / "%p.profraw")}
    for name in targets_of(out):
        seeds = tmp_path / name
        zipfile.ZipFile(out / f"fuzz_{name}_seed_corpus.zip").extractall(seeds)
        inputs = sorted(map(str, seeds.iterdir()))
        assert len(inputs) == len(list((ROOT / "corpus" / name).glob("*/*")))
        limit = re.search(r"max_len = (\d+)", (out / f"fuzz_{name}.options").read_text()).group(1)
        options = [f"-max_len={limit}", *(f"-dict={d}" for d in out.glob(f"fuzz_{name}.dict"))]

        def run(*arguments):
            command = [str(out / f"fuzz_{name}"), *options, *arguments]
            result = subprocess.run(
                command, cwd=tmp_path, env={**os.environ, **variables}, capture_output=True
            )
            log = result.stderr.decode(errors="replace")
            assert result.returncode == 0 and "runtime error" not in log, log[-4000:]
            return log

        assert run(*inputs).count("Executed ") == len(inputs)
        if out.name != "coverage":
            assert "Done 100 runs" in run("-runs=100", "-seed=1", "-print_funcs=0")
    assert len(list(tmp_path.glob("*.profraw"))) == (len(TARGETS) if out.name == "coverage" else 0)


def test_no_target_needs_more_than_the_language_runtimes(out):
    for name in targets_of(out):
        dynamic = subprocess.check_output(["readelf", "-d", out / f"fuzz_{name}"], text=True)
        needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
        assert needed and [library for library in needed if not RUNTIMES.match(library)] == []


def test_a_downloaded_testcase_replays_under_its_own_name(out, rocefuzz, tmp_path):
    archive = zipfile.ZipFile(out / "fuzz_responder_seed_corpus.zip")
    testcase = tmp_path / "clusterfuzz-testcase-minimized-fuzz_responder-5130277434163200"
    testcase.write_bytes(archive.read(min(archive.namelist())))
    result = rocefuzz("repro", "--build", out, testcase, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "responder" in result.stdout.replace(testcase.name, "")
