"""Fixtures that run programs under `rocefuzz exec`, as a user without privileges."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TIMEOUT_SECONDS = 120
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture(scope="session")
def launcher(build_dir):
    """The command. Root becomes nobody, unless the build is out of nobody's reach."""
    command = [str(build_dir / "bin" / "rocefuzz")]
    if os.geteuid() == 0 and shutil.which("setpriv"):
        if subprocess.run([*NOBODY, *command, "--version"], capture_output=True).returncode == 0:
            return [*NOBODY, *command]
    return command


@pytest.fixture(scope="session")
def scratch():
    """A folder that the user of `launcher` can write to, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="rocefuzz-test-") as folder:
        os.chmod(folder, 0o1777)
        yield Path(folder)


@pytest.fixture(scope="session")
def compiled(scratch):
    """Builds one of programs/, once for each compiler command."""

    def build(name, compiler="gcc"):
        binary = scratch / compiler.replace(" ", "") / name
        if not binary.exists():
            binary.parent.mkdir(exist_ok=True)
            sources = [HERE / "programs" / f"{name}.c", HERE / "programs" / "support.c"]
            libraries = ["-libverbs", "-lrdmacm", "-pthread"]
            subprocess.run(
                [*compiler.split(), "-g", *sources, "-o", binary, *libraries], check=True
            )
        return binary

    return build


@pytest.fixture
def port():
    """A UDP port for this test's devices alone."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def command(launcher, scratch):
    def run(*args, timeout=TIMEOUT_SECONDS, **env):
        return subprocess.run(
            [*launcher, *map(str, args)],
            cwd=scratch,
            env=dict(os.environ, **env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    return run


def lost_its_own_race(errors):
    """rping destroys its event channel without joining the thread that takes the events.

    If that thread is slow to ask for the next one after the disconnect, it exits with 255.
    """
    return "rdma_get_cm_event: Bad file descriptor" in errors.partition("DISCONNECT EVENT")[2]


@pytest.fixture
def pair(command):
    """Runs a server and a client in a network of their own, and returns what they printed."""

    def run(server, client, *options, seconds=TIMEOUT_SECONDS, **env):
        words = ["exec", "--isolate", *options, "--", HERE / "pair.sh", server, client]
        for _ in range(3):
            done = command(*words, timeout=seconds + 30, PAIR_SECONDS=str(seconds), **env)
            if not (server.startswith("rping ") and lost_its_own_race(done.stderr)):
                break
        output = done.stdout + done.stderr
        assert done.returncode == 0 and done.stdout.endswith("server 0, client 0\n"), output
        return output

    return run


class Running:
    """A `rocefuzz exec` that we talk to by lines."""

    def __init__(self, words, folder):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(words, cwd=folder, stdin=pipe, stdout=pipe, bufsize=0)

    def line(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0], "no output"
        return self.process.stdout.readline().decode().strip()

    def say(self, text):
        self.process.stdin.write(f"{text}\n".encode())

    def finish(self):
        self.process.stdin.close()
        return self.process.wait(TIMEOUT_SECONDS)


@pytest.fixture
def start(launcher, scratch, port):
    """Starts a command of its own, as from another shell, on this test's port."""
    started = []

    def run(*program, options=(), launcher=launcher):
        words = [*launcher, "exec", "--port", port, *options, "--", *program]
        started.append(Running(list(map(str, words)), scratch))
        return started[-1]

    yield run
    for running in started:
        running.process.kill()
        running.finish()
        running.process.stdout.close()
