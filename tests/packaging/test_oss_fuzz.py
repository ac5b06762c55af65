"""Our build and a user's under OSS-Fuzz's variables, and the corpus under each sanitizer."""

import os
import re
import shutil
import subprocess
import zipfile
from collections import Counter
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
    "introspector": "-O0 -flto -fno-inline-functions -fuse-ld=gold -fsanitize=fuzzer-no-link",
}
RUNTIMES = re.compile(
    r"(ld-linux[-\w]*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|c\+\+|c\+\+abi))\.so\b"
)


def targets_of(out):
    """MSan cannot follow rdma-core's archives, so its build has no verbs workload."""
    return [name for name in TARGETS if (out.name, name) != ("memory", "kv")]


def build(script, project, sanitizer, compilers, folder):
    """Gives $OUT after it has been moved, with the build folder gone."""
    flags = f"{BASE_FLAGS} {FLAGS[sanitizer]}"
    if sanitizer != "memory":
        # It takes half the time, and the asan preset has optimized the same code with these checks.
        flags += " -O0"
    for name in ("src", "out", "work"):
        (folder / name).mkdir()
    (folder / "src" / "rocefuzz").symlink_to(ROOT)
    variables = {
        **compilers,
        "CFLAGS": flags,
        "CXXFLAGS": flags,
        "SANITIZER": sanitizer,
        "LIB_FUZZING_ENGINE": "-fsanitize=fuzzer",
        **{name.upper(): str(folder / name) for name in ("src", "out", "work")},
    }
    result = subprocess.run(
        ["bash", "-eu", shutil.copy(project / script, folder / "src")],
        cwd=project,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    shutil.rmtree(folder / "work")
    return (folder / "out").rename(folder / sanitizer)


def sanitizer_calls(target):
    """How many instructions call each sanitizer's runtime."""
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", target])
    calls = re.findall(rb"\t(?:callq?|bl)\s+[0-9a-f]+ <__(asan|msan|ubsan)", code)
    return Counter(map(bytes.decode, calls))


@pytest.fixture(scope="module", params=["address", "undefined", "memory", "coverage"])
def out(request, compilers, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    script = ".clusterfuzzlite/build.sh" if request.param == "coverage" else "ci/oss-fuzz/build.sh"
    yield build(script, ROOT, request.param, compilers, folder)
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


def test_each_target_calls_its_own_sanitizer_and_no_other(out):
    """OSS-Fuzz rejects a build that mixes them. One target stands for each way of linking."""
    own = {"address": "asan", "undefined": "ubsan", "memory": "msan"}.get(out.name)
    for name in {"storage", "kv"} & set(targets_of(out)):
        calls = sanitizer_calls(out / f"fuzz_{name}")
        assert not own or calls.pop(own) > 1000, name
        # The runtime of each sanitizer, and of libFuzzer, holds UBSan's, which calls itself.
        assert calls["asan"] == calls["msan"] == 0 and calls["ubsan"] <= 200, name


def test_a_users_project_gets_its_own_targets_with_their_seeds(compilers, tmp_path):
    project = shutil.copytree(ROOT / "examples" / "kv", tmp_path / "my kv")
    shutil.copytree(ROOT / "corpus" / "kv" / "seeds", project / "corpus" / "kv")
    (project / "kv.dict").write_text('"key"\n')
    out = build("oss-fuzz/build.sh", project, "undefined", compilers, tmp_path)
    assert {path.name for path in out.iterdir()} == {
        "program.desc",
        *(f"fuzz_kv{ending}" for ending in ("", ".options", ".dict", "_seed_corpus.zip")),
    }
    assert set(sanitizer_calls(out / "fuzz_kv")) == {"ubsan"}
    zipfile.ZipFile(out / "fuzz_kv_seed_corpus.zip").extractall(tmp_path / "seeds")
    log = subprocess.run(
        [out / "fuzz_kv", "-runs=100", tmp_path / "seeds"], capture_output=True, text=True
    ).stderr
    seeds = len(list(project.glob("corpus/kv/*")))
    assert f"seed corpus: files: {seeds} " in log and "Done 100 runs" in log, log[-4000:]


def test_fuzz_introspector_gets_a_verbs_target_to_read(compilers, tmp_path):
    link = [compilers["CC"], "-flto", "-fuse-ld=bfd", "-shared", "-x", "c", os.devnull]
    if b"LLVMgold.so" in subprocess.run(link, cwd=tmp_path, capture_output=True).stderr:
        pytest.skip("this clang comes without LLVMgold.so, which link-time optimization needs")
    out = build("oss-fuzz/build.sh", ROOT / "examples" / "kv", "introspector", compilers, tmp_path)
    symbols = subprocess.check_output(["nm", out / "fuzz_kv"], text=True).split()
    assert {"LLVMFuzzerTestOneInput", "kv_serve"} <= set(symbols)
