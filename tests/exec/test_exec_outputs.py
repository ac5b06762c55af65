"""Nothing that `exec` records is lost in silence, and its capture replaces no input."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

CAPTURE = bytes.fromhex("d4c3b2a1") + bytes(20)


@pytest.fixture
def folder(scratch):
    made = Path(tempfile.mkdtemp(dir=scratch))
    made.chmod(0o777)
    return made


def test_a_finding_counts_in_a_process_that_can_open_no_file(command, compiled, port):
    done = command("exec", "--port", port, "--", compiled("scenarios"), "overrun-confined")
    assert done.returncode == 1 and "the program failed misuse-cq-overrun" in done.stderr


def test_an_inner_commands_finding_fails_the_outer(command, compiled, port, build_dir):
    script = f"{build_dir / 'bin' / 'rocefuzz'} exec -- {compiled('scenarios')} overrun; true"
    done = command("exec", "--port", port, "--", "sh", "-c", script)
    assert done.returncode == 1 and done.stderr.count("the program failed misuse-cq-overrun") == 2


@pytest.mark.parametrize(
    "mishap, cause", [("ln -sf /dev/full", "No space left"), ("rm", "No such file")]
)
def test_a_capture_that_cannot_be_written_gives_125(command, compiled, port, folder, mishap, cause):
    file = folder / "out.pcap"
    script = f"{mishap} {file}; {compiled('scenarios')} echo; true"
    done = command("exec", "--port", port, "--pcap", file, "--", "sh", "-c", script)
    assert done.returncode == 125 and cause in done.stderr and "lacks packets" in done.stderr


@pytest.mark.parametrize(
    "content, words, complaint",
    [
        (CAPTURE, ["cat", "{}"], "is also an input"),
        (CAPTURE, ["dd", "if={}"], "is also an input"),
        (b"notes", ["sh", "-c", "cat {}"], "is no capture"),
    ],
)
def test_a_capture_replaces_no_input(command, port, folder, content, words, complaint):
    file = folder / "precious"
    file.write_bytes(content)
    done = command("exec", "--port", port, "--pcap", file, "--", *(w.format(file) for w in words))
    assert done.returncode == 125 and complaint in done.stderr
    assert file.read_bytes() == content


def test_a_capture_does_not_replace_the_standard_input(build_dir, port, folder):
    (folder / "in.pcap").write_bytes(CAPTURE)
    words = ["exec", "--port", str(port), "--pcap", "in.pcap", "--", "cat"]
    with (folder / "in.pcap").open("rb") as given:
        done = subprocess.run([build_dir / "bin" / "rocefuzz", *words], stdin=given, cwd=folder)
    assert done.returncode == 125 and (folder / "in.pcap").read_bytes() == CAPTURE


def test_a_capture_replaces_an_earlier_one(command, port, folder):
    (folder / "old.pcap").write_bytes(CAPTURE + b"old packets")
    done = command("exec", "--port", port, "--pcap", folder / "old.pcap", "--", "echo", "x" * 300)
    assert done.returncode == 0 and b"old" not in (folder / "old.pcap").read_bytes()


def test_resources_names_a_process_whose_listing_cannot_be_read(rocefuzz):
    script = "import os; os.write(os.memfd_create('rocefuzz-resources'), b'?\\n'); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as process:
        process.stdout.readline()
        done = rocefuzz("resources")
        process.communicate(b"\n")
    assert done.returncode == 2 and f"of process {process.pid} are missing" in done.stderr
