"""Runs everything that prints JSON, and gives each document's fields with their types."""

import json
import os
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
_LOGS = ["asan-gcc-memcpy.log", "tsan-clang.log"]
#: The objects whose keys are names of files.
_MAPS = {"files", "folders"}


def fields(value, path=""):
    """Such as `buckets[].id=str`. A null or an empty list gives only its path, with no type."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(inner, f"{path}.{'*' if path[1:] in _MAPS else key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from fields(inner, f"{path}[]")
    else:
        yield path[1:].removesuffix("[]")
        if value not in (None, []):
            yield f"{path[1:]}={'number' if type(value) in (int, float) else type(value).__name__}"


def _run(build, folder, *words, **env):
    command = [build / "bin" / "rocefuzz", *words]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **env}, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def _campaign(build, folder):
    toy = "--build", build / "tests" / "cli"
    (folder / "crash.txtpb").write_text("steps { then_run: 1 }")
    (folder / "notes.txt").write_text("Nothing happened.\n")
    logs = [TESTS / "reports" / "logs" / name for name in _LOGS]
    words = "triage", "crash.txtpb", "notes.txt", *logs, "--out=rocefuzz-out", "--json"
    yield "triage", _run(build, folder, *words, *toy)
    yield "bucket.json", next(folder.glob("*/buckets/*/inputs")).with_name(
        "bucket.json"
    ).read_text()
    words = "fuzz", *toy, "-j1", "--json", "--", "-runs=5"
    yield "fuzz", _run(build, folder, *words, TOY_FIXED="all")
    yield "buckets", _run(build, folder, "buckets", "--json", *toy)
    yield "history.jsonl", (folder / "rocefuzz-out/history.jsonl").read_text().splitlines()[0]


def _coverage(build, folder):
    (folder / "a.txtpb").write_text("steps { then_run: 20 }")
    words = "coverage", "--json", "--corpus=a.txtpb", "--build", build / "tests" / "cli"
    yield "coverage", _run(build, folder, *words)


def _captures(build, folder):
    """A capture with a note, to which we add a packet with a wrong ICRC and one that is cut."""
    capture = (TESTS / "conformance/captures/rc-loss-read-response.pcap").read_bytes()
    seconds, fraction, size, _ = struct.unpack_from("<4I", capture, 24)
    first = capture[40 : 40 + size]
    for frame in (first[:-1] + bytes([first[-1] ^ 1]), first[:-8]):
        capture += struct.pack("<4I", seconds + 9, fraction, len(frame), size) + frame
    (folder / "in.pcap").write_bytes(capture)
    yield "pcap-check", _run(build, folder, "pcap", "check", "in.pcap", "--json")


def _resources(build, folder):
    """While rping has a connection."""
    script = """
        rping -s -P -a 127.0.0.1 & server=$!
        until "$0" resources | grep -q LISTEN; do :; done
        rping -c -a 127.0.0.1 & client=$!
        until "$0" resources --json >listing && grep -q RTS listing; do :; done
        kill -KILL $client $server"""
    launcher = build / "bin" / "rocefuzz"
    _run(build, folder, "exec", "--isolate", "--", "timeout", "60", "sh", "-c", script, launcher)
    yield "resources", (folder / "listing").read_text()


def _description(build, folder):
    env = dict(os.environ, ROCEFUZZ_DESCRIBE="1")
    yield "ROCEFUZZ_DESCRIBE", subprocess.check_output([build / "bin" / "fuzz_rpc"], env=env)


def of(build):
    def documents(produce):
        with tempfile.TemporaryDirectory() as folder:
            return list(produce(build.resolve(), Path(folder)))

    with ThreadPoolExecutor() as pool:
        made = pool.map(documents, (_campaign, _coverage, _captures, _resources, _description))
        for name, text in (pair for some in made for pair in some):
            yield f"json {name}", sorted(set(fields(json.loads(text))))
