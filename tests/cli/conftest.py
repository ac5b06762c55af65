"""The toy target (toy.c), and ways to write programs for it."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE_SECONDS = 120


class Toy:
    """Runs rocefuzz on the toy's build, in a folder of the test's own."""

    OVERFLOW, ARM, FIRE, LEAK, HANG, DIE_SILENTLY, FLAKY = range(1, 8)
    CHAIN = (20, 21, 22)
    HARMLESS = 9

    def __init__(self, build_dir, folder):
        self.build = build_dir / "tests" / "cli"
        self.binary = self.build / "bin" / "fuzz_toy"
        #: The target of foreign.c, which is not built on our harness.
        self.foreign = self.build / "other" / "fuzz_foreign"
        self.launcher = build_dir / "bin" / "rocefuzz"
        self.folder = folder
        self.started = []

    def start(self, command, *args, fixed="", env=None, **options):
        words = [self.launcher, command, "--build", self.build, *args]
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(
            list(map(str, words)),
            cwd=self.folder,
            env={**os.environ, "TOY_FIXED": fixed, **(env or {})},
            **{**defaults, **options},
        )
        self.started.append(process)
        return process

    def __call__(self, *args, input=None, **options):
        process = self.start(*args, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(input, timeout=PATIENCE_SECONDS)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def program(self, name, *actions):
        """A text program whose steps do these actions."""
        steps = "".join(f"steps {{ then_run: {action} }}\n" for action in actions)
        return self.write(name, f'version: 1\ntarget: "toy"\n{steps}')

    @staticmethod
    def encoded(*actions):
        """The same in binary, naming no target."""
        return b"".join(bytes([4 << 3 | 2, 2, 1 << 3, action]) for action in actions)

    def records(self):
        """The stored buckets, by title."""
        paths = self.folder.glob("rocefuzz-out/buckets/*/bucket.json")
        return {record["title"]: record for record in map(json.loads, map(Path.read_text, paths))}

    def listed(self, **options):
        """The state of each bucket by its kind, as `buckets` gives it."""
        buckets = json.loads(self("buckets", "--json", **options).stdout)["buckets"]
        return {bucket["kind"]: bucket["state"] for bucket in buckets}

    def fuzzers(self):
        """The ids of the processes that work in this test's folder."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                if f"-artifact_prefix={self.folder}".encode() in path.read_bytes():
                    found.append(int(path.parent.name))
            except OSError:
                continue  # It has just ended.
        return found

    @staticmethod
    def wait_until(condition):
        end = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < end, "it never came true"
            time.sleep(0.05)


@pytest.fixture
def toy(build_dir, tmp_path):
    toy = Toy(build_dir, tmp_path)
    yield toy
    for process in toy.started:
        if process.returncode is None:
            process.kill()
            process.communicate()
