"""No input is dropped in silence, and no output is put over one."""

import io
import json
import os
import re
import subprocess
import tarfile
import zipfile

import pytest
from test_corpus_coverage import grow
from test_fuzz import fuzz
from test_triage_command import triage

from rocefuzz.corpus import discovery

NEEDS_PLUGIN = 'steps { plugin { plugin: "absent" operation: "read" } }'


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(members, compression=""):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=f"w:{compression}") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def found(*paths):
    listing = discovery.find(paths)
    contents = {str(source.path): source.read() for source in listing.sources}
    return contents, {str(one.path): one.why for one in listing.left_out}


@pytest.fixture
def here(toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    return toy.folder.relative_to(toy.folder)


# Finding the files


def test_every_file_of_a_folder_is_used_or_listed(toy, here):
    for name in ("a/.hidden", "a/.more/b", "a/.git/x", "a/.git/y", "a/.DS_Store", "elsewhere/c"):
        toy.write(name, name)
    for name, target in (("far", "../elsewhere"), ("round", ".."), ("broken", "absent")):
        os.symlink(target, here / "a" / name)
    os.mkfifo(here / "a" / "pipe")
    used, left = found(here / "a")
    assert used.keys() == {"a/.hidden", "a/.more/b", "a/far/c"}
    assert left.keys() == {"a/.git", "a/.DS_Store", "a/round", "a/broken", "a/pipe"}
    assert "2 files" in left["a/.git"]
    assert [one.path.name for one in discovery.find([here / "a"]).unreadable()] == ["broken"]


@pytest.mark.parametrize(
    "name, pack",
    [
        ("c.zip", zipped),
        ("download", zipped),
        ("c.tar", tarred),
        ("c.tgz", lambda members: tarred(members, "gz")),
        ("c.TAR.XZ", lambda members: tarred(members, "xz")),
    ],
)
def test_an_archive_is_read_as_a_folder(toy, here, name, pack):
    toy.write(name, pack({"x/a": b"1", "../../b": b"2", "/c": b"3", "in.zip": zipped({"d": "4"})}))
    used, left = found(here / name)
    inside = {"x/a": b"1", "__/__/b": b"2", "c": b"3", "in.zip/d": b"4"}
    assert used == {f"{name}/{member}": data for member, data in inside.items()} and not left
    assert found(here / name / "x") == ({f"{name}/x/a": b"1"}, {})
    assert os.listdir(here) == [name]


@pytest.mark.parametrize(
    "name, content",
    [
        ("c.zip", zipped({"a": "1", "b": "2"})[:-30]),
        ("c.tar", tarred({"a": b"1", "b": b"2"})[:1100]),
        ("c.tar.gz", tarred({"a": os.urandom(5000)}, "gz")[:-2000]),
        ("c.tar.zst", b"\x28\xb5\x2f\xfd" + bytes(20)),
        ("c.zip", b"<html>Not found</html>"),
    ],
    ids=["zip", "tar", "tar.gz", "zstd", "no archive"],
)
def test_an_archive_that_cannot_be_read_whole_gives_no_corpus(toy, name, content):
    toy.write(name, content)
    result = toy("corpus", "minimize", toy.foreign, name, "-o", "small")
    assert result.returncode == 2 and name in result.stderr
    assert not (toy.folder / "small").exists()


def test_an_input_that_a_fuzzer_named_is_not_unpacked(toy, here):
    name = "crash-" + "0" * 40
    toy.write(name, zipped({"a": "1"}))
    assert list(found(here / name)[0]) == [name]


@pytest.mark.parametrize("command", ["repro", "triage", "fuzz", "corpus", "minimize"])
def test_an_archive_is_also_an_input_of_a_foreign_target(toy, command):
    toy.write("all/sample", tarred({"overflow!": b"harmless"}))  # It starts with that name.
    toy.write("all/cut.zip", zipped({"a": "1"})[:-30])
    words = {
        "fuzz": ["--corpus=all", "-j1", "--time=0.1", "--", "-runs=0"],
        "corpus": ["minimize", toy.foreign, "all", "-o", "small", "--no-shrink"],
        "minimize": ["all/sample", "-o", "small", "--time=0.1"],
    }
    result = toy(command, "--target", toy.foreign, *words.get(command, ["all"]))
    said = result.stdout + result.stderr
    assert result.returncode == (command not in ("triage", "minimize"))
    assert "heap-buffer-overflow read in overflow" in said
    assert ("all/cut.zip/*: left out: the archive is damaged" in said) == (command != "minimize")


def test_an_archive_that_is_named_as_the_corpus_is_no_input_itself(toy):
    toy.write("seeds.tar", tarred({"overflow!": b"harmless"}))
    result = toy("corpus", "minimize", toy.foreign, "seeds.tar", "-o", "small", "--no-shrink")
    assert result.returncode == 0 and "features of 1 input " in result.stdout


def test_an_empty_archive_is_listed(toy, here):
    empty = {"a.zip": zipped({}), "b.tar": tarred({}), "c.tgz": tarred({}, "gz")}
    for name, content in empty.items():
        toy.write(f"all/{name}", content)
    reason = "left out: it is an archive that holds no file"
    assert found(here / "all") == ({}, {f"all/{name}": reason for name in empty})


def test_what_is_put_into_a_campaigns_corpus_is_read_as_any_corpus(toy):
    toy.program("rocefuzz-out/corpus/toy/mine.txtpb", toy.OVERFLOW)
    toy.write("rocefuzz-out/corpus/more.zip", zipped({"a": toy.encoded(toy.ARM, toy.FIRE)}))
    toy.write("rocefuzz-out/corpus/toy/README", "Seeds of our own.\n")
    result = fuzz(toy, "--time=0.1", runs=0)
    assert result.returncode == 1 and len(toy.records()) == 2
    assert "corpus/toy/README: left out: not a program" in result.stderr
    toy.write("rocefuzz-out/corpus/toy/mine.txtpb", "steps { no_such_field: 1 }")
    result = fuzz(toy, runs=0)
    assert result.returncode == 2 and "mine.txtpb:1" in result.stderr


@pytest.mark.parametrize("command", ["repro", "triage", "fuzz", "corpus", "coverage"])
def test_each_command_finds_a_crash_in_an_archive_beside_a_campaign(toy, command):
    toy("triage", toy.program("old.txtpb", toy.LEAK), "--out", "all/campaign")
    toy.write("all/toy/harmless", toy.encoded(9))
    toy.write("all/campaign/.new.zip", zipped({"deep/crash": toy.encoded(toy.OVERFLOW)}))
    words = {
        "fuzz": ["--corpus=all", "-j1", "--", "-runs=0"],
        "corpus": ["minimize", "toy", "all", "-o", "small", "--no-shrink"],
        "coverage": ["--corpus=all"],
    }
    result = toy(command, *words.get(command, ["all"]))
    said = result.stdout + result.stderr
    assert result.returncode == (command != "triage")
    assert "toy_overflow" in said or "deep/crash gives a finding" in said
    assert re.search(r"all/campaign: left out \(\d files\): rocefuzz's own records", said)


def test_an_archive_comes_from_standard_input(toy):
    with open(toy.write("c.zip", zipped({"crash": toy.encoded(toy.OVERFLOW)})), "rb") as archive:
        process = toy.start("repro", "-", stdin=archive)
    assert "toy_overflow" in process.communicate()[0]


def test_a_bucket_hides_no_file_beside_it_or_in_it(toy):
    toy("triage", toy.program("a.txtpb", toy.LEAK), "--out", "out")
    (bucket,) = (toy.folder / "out" / "buckets").iterdir()
    toy.program("out/buckets/mine.txtpb", toy.OVERFLOW)
    toy.program(bucket / "mine.txtpb", toy.ARM, toy.FIRE)
    assert len(triage(toy, "out/buckets")["buckets"]) == 3


@pytest.mark.parametrize(
    "folders, used",
    [(["", "cm/"], 2), (["responder/", "cm/", "", "more/"], 3), (["corpus/fuzz_responder/"], 1)],
)
def test_only_another_targets_corpus_is_left_out(rocefuzz, toy, folders, used):
    for number, folder in enumerate(folders):
        toy.write(f"all/{folder}a.txtpb", f"steps {{ peer_request {{}} repeat: {number} }}")
    words = ["corpus", "minimize", "responder", "all", "-o", "small", "--no-shrink"]
    result = rocefuzz(*words, cwd=toy.folder)
    assert f"features of {used} input" in result.stdout
    assert ("all/cm: left out: the corpus of fuzz_cm" in result.stderr) == (used < len(folders))


def test_with_a_target_any_file_that_is_no_log_is_run(toy):
    names = ["notes.txt", "a.hex", "a.txtpb", "a.zip", "id:000001,sig:06"]
    for name in names:
        toy.write(f"all/{name}", f"overflow! {name}")
    toy.write("all/not-gzip", b"\x1f\x8b\x08 broken")
    toy.write("all/steps", "steps { harmless")
    result = triage(toy, "all", "--target", toy.foreign)
    (bucket,) = result["buckets"]
    assert {report["path"] for report in bucket["reports"]} == {f"all/{name}" for name in names}
    assert [note["reason"] for note in result["unbucketed"]] == ["no longer reproduces"] * 2


def test_a_bucket_of_an_unknown_target_is_not_said_to_be_gone(toy):
    toy("triage", toy.write("crash", "overflow!"), "--target", toy.foreign, "--out", "out")
    result = toy("triage", "out")
    assert result.returncode == 2 and "--target" in result.stderr


# Inputs that cannot run


@pytest.mark.parametrize(
    "words",
    [
        ["corpus", "minimize", "cm", "all", "-o", "small"],
        ["fuzz", "cm", "--corpus=all", "--", "-runs=0"],
        ["triage", "all", "--target=cm"],
        ["repro", "all", "--target=cm"],
    ],
    ids=lambda words: words[0],
)
def test_an_input_that_needs_a_plugin_is_a_broken_setup(rocefuzz, toy, words):
    toy.write("all/a.txtpb", "steps { wait {} }")
    toy.write("all/b.txtpb", NEEDS_PLUGIN)
    result = rocefuzz(*words, cwd=toy.folder)
    assert result.returncode == 2 and "all/b.txtpb" in result.stderr
    assert "the plugin 'absent'" in result.stderr and not (toy.folder / "small").exists()


def test_a_file_that_cannot_be_opened_gives_no_smaller_corpus(toy):
    grow(toy, "big", 3)
    (toy.folder / "big" / "more").symlink_to("unmounted")
    result = toy("corpus", "minimize", "toy", "big", "-o", "small")
    assert result.returncode == 2 and "big/more" in result.stderr
    assert not (toy.folder / "small").exists()


@pytest.mark.parametrize("content, status", [(b"\xff\xff", 2), (b'"\x02\x08\x01', 1)])
def test_no_empty_corpus_is_written(toy, content, status):
    toy.write("big/a", content)
    assert toy("corpus", "minimize", "toy", "big", "-o", "small").returncode == status
    assert not (toy.folder / "small").exists()


def test_a_seed_that_is_refused_is_listed(toy):
    toy.write("seeds/junk", b"\xff\xff")
    assert fuzz(toy, "--corpus=seeds", runs=5, fixed="all").returncode == 2
    toy.program("seeds/a.txtpb", 9)
    result = fuzz(toy, "--corpus=seeds", runs=5, fixed="all")
    assert result.returncode == 0 and "seeds/junk: left out: not a program" in result.stderr


def test_a_minimized_corpus_keeps_all_that_libfuzzer_counts(toy):
    def features(folder):
        words = ["setarch", "-R", toy.binary, "-runs=0", folder]
        env = {**os.environ, "LLVM_PROFILE_FILE": os.devnull}
        log = subprocess.run(words, env=env, cwd=toy.folder, capture_output=True, text=True).stderr
        return int(re.search(r"INITED cov: \d+ ft: (\d+)", log)[1])

    grow(toy, "big", 100)
    toy("corpus", "minimize", "toy", "big", "-o", "all")
    toy("corpus", "minimize", "toy", "big", "-o", "edges", "--edges-only", "--no-shrink")
    assert features("all") >= features("big") > features("edges")


# Outputs


@pytest.mark.parametrize(
    "words",
    [
        "triage logs --html logs/night.log",
        "triage logs --sarif link",
        "triage logs --html logs/old.zip",
        "triage logs --mutes mutes.txt --sarif mutes.txt",
        "triage logs --out out --html out/campaign.json",
        "triage logs --target ./fuzz_copy --html fuzz_copy",
        "buckets --out out --sarif out/campaign.json",
        "repro one --pcap one/a.txtpb",
        "minimize logs/old.zip -o logs/old.zip",
        "encode one/a.txtpb --target ./fuzz_copy -o fuzz_copy",
        "fuzz --corpus corpus --out . -- -runs=0",
        "corpus minimize toy small.set-aside -o small",
    ],
)
def test_no_output_replaces_a_file_that_is_read(toy, words):
    def snapshot():
        return {path: path.read_bytes() for path in toy.folder.rglob("*") if path.is_file()}

    for name in ("logs/night.log", "mutes.txt", "corpus/toy/a", "small.set-aside/list.txt"):
        toy.write(name, "# Precious.\n")
    toy.write("logs/old.zip", zipped({"crash": toy.encoded(toy.OVERFLOW)}))
    toy.write("out/campaign.json", '{"version": 1}')
    toy.write("fuzz_copy", toy.binary.read_bytes()).chmod(0o755)
    toy.program("one/a.txtpb", 9)
    os.link(toy.folder / "logs/night.log", toy.folder / "link")
    before = snapshot()
    result = toy(*words.split())
    assert result.returncode == 2 and re.search("also an input|only to be read", result.stderr)
    assert before.items() <= snapshot().items()


def test_the_sarif_of_a_campaign_names_each_target_and_replaces_none(toy):
    own = toy.write("fuzz_own", toy.foreign.read_bytes())
    own.chmod(0o755)
    toy("triage", toy.write("crash", "overflow!"), "--target", own, "--out", "out")
    toy("triage", toy.program("a.txtpb", toy.OVERFLOW), "--out", "out")
    for words in (["buckets"], ["triage", toy.write("empty.log", "")]):
        result = toy(*words, "--out", "out", "--sarif", "fuzz_own")
        assert result.returncode == 2 and own.read_bytes() == toy.foreign.read_bytes()
    toy("buckets", "--out", "out", "--sarif", "out.sarif", "--target", "toy")
    results = json.loads((toy.folder / "out.sarif").read_text())["runs"][0]["results"]
    texts = {one["properties"]["targets"][0]: one["message"]["text"] for one in results}
    assert "in overflow" in texts["fuzz_own"] and texts["fuzz_own"].endswith("--target ./fuzz_own")
    assert "in toy_overflow" in texts["fuzz_toy"] and "Found by fuzz_toy." in texts["fuzz_toy"]


@pytest.mark.parametrize("variable", ["TRACE", "PCAP", "CALLS", "TRANSITIONS"])
def test_a_target_that_cannot_write_its_output_says_so(build_dir, toy, variable):
    words = ["setarch", "-R", build_dir / "bin" / "fuzz_post_send", toy.write("a", b"\x08\x01")]
    env = {**os.environ, f"ROCEFUZZ_{variable}": "/dev/full"}
    done = subprocess.run(words, env=env, capture_output=True, text=True)
    assert done.returncode == 2 and "broken set-up: cannot write" in done.stderr


def test_a_page_that_cannot_be_written_is_no_pass(toy):
    fuzz(toy, runs=5, fixed="all")
    (toy.folder / "rocefuzz-out/report.html").unlink()
    (toy.folder / "rocefuzz-out/report.html").mkdir()
    result = fuzz(toy, runs=5, fixed="all")
    assert result.returncode == 2 and "report.html" in result.stderr


def test_a_campaign_on_a_read_only_mount_is_listed(toy):
    toy("triage", toy.program("a.txtpb", toy.OVERFLOW), "--out", "out")
    script = 'mount --bind -o ro out out || exit 99; exec "$0" buckets --out out --json'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, toy.launcher]
    done = subprocess.run(words, cwd=toy.folder, capture_output=True, text=True)
    if "unshare:" in done.stderr or done.returncode == 99:
        pytest.skip("this user may not make a mount namespace")
    assert done.returncode == 0 and len(json.loads(done.stdout)["buckets"]) == 1


def test_the_printed_command_runs_as_it_is_for_any_path(toy):
    names = ["a\u3000b", "it's\n$(x)", os.fsdecode(b"\xff%s\\"), "-x", "-", "a\tb"]
    for number, name in enumerate(names):
        toy.write(name, f"overflow! {number}")
    toy.write("b c.zip", zipped({"d\u00a0e": "overflow!"}))
    (bucket,) = triage(toy, ".", "--target", toy.foreign)["buckets"]
    commands = [report["reproduce"] for report in bucket["reports"] if report["reproduce"]]
    assert len(commands) == len(names) + 1 and all(map(str.isprintable, commands))
    for command in commands:
        assert subprocess.run(command, shell=True, cwd=toy.folder).returncode == 1, command


def test_the_printed_command_has_the_timeout_that_it_takes(toy):
    slow = toy.write("slow", "sleep for a while!")
    (bucket,) = triage(toy, slow, "--target", toy.foreign, "--timeout=1")["buckets"]
    assert bucket["reports"][0]["reproduce"].endswith("--timeout 1")
