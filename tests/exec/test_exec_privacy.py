"""Who can reach a device: only its user, unless --addr puts it on the network."""

import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

#: Asks a daemon for the shared memory, as a process of `exec` does, and prints how many bytes come.
ASK_DAEMON = """
import contextlib, socket, struct, sys
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
line.connect("\\0" + sys.argv[1])
answer = b""
with contextlib.suppress(ConnectionError):
    line.send(struct.pack("=HHI328x", 2, 0, 0))
    answer = line.recv(1000)
print(len(answer))
"""


@pytest.fixture(scope="module")
def become():
    """The words that run a command as each of two users. Both can read the build."""
    if os.geteuid() != 0:
        pytest.skip("only root can be two users")
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    if subprocess.run(["setpriv", *reading, "true"], capture_output=True).returncode:
        reading = []
    return [
        ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *reading]
        for user in (65533, 65534)
    ]


@pytest.fixture
def users(become, build_dir):
    return [[*words, build_dir / "bin" / "rocefuzz"] for words in become]


@pytest.fixture
def peer(start, compiled):
    def run(launcher, role, address="127.0.0.1", options=()):
        running = start(
            compiled("cm_peer"), role, address, 7000, options=options, launcher=launcher
        )
        running.pid = int(running.line())
        return running

    return run


def test_two_users_neither_collide_nor_reach_each_other(users, peer):
    for owner, stranger in (users, users[::-1]):
        server = peer(owner, "listen")
        assert peer(stranger, "connect").line() == "REJECTED"
        rival = peer(stranger, "listen")
        assert peer(owner, "connect").line() == server.line() == "ESTABLISHED"
        assert peer(stranger, "connect").line() == rival.line() == "ESTABLISHED"
        assert server.finish() == rival.finish() == 0


def test_a_qp_number_does_not_lead_to_another_users_qp(users, start, compiled):
    """The receiver is its user's second process, so that the two numbers differ."""
    sender = start(compiled("scenarios"), "remote", launcher=users[1])
    start(compiled("scenarios"), "remote", launcher=users[0]).line()
    receiver = start(compiled("scenarios"), "remote", launcher=users[0])
    numbers = sender.line(), receiver.line()
    sender.say(numbers[1])
    receiver.say(numbers[0])
    assert sender.line() == receiver.line() == "connected" and numbers[0] != numbers[1]
    sender.say("send")
    assert sender.line() == "transport retry counter exceeded"


def test_the_daemon_gives_another_user_nothing(become, users, peer, port):
    peer(users[0], "listen")
    names = (line.split()[-1] for line in Path("/proc/net/unix").read_text().splitlines())
    (name,) = {name[1:] for name in names if name.endswith(f"/65533//{port}/127.0.0.1")}
    ask = [sys.executable, "-c", ASK_DAEMON, name]
    own, other = (int(subprocess.check_output([*words, *ask])) for words in become)
    assert own > 0 and other == 0


def test_a_default_device_neither_listens_nor_sends_on_udp(launcher, peer, port):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.2", port))
        server = peer(launcher, "listen")
        peer(launcher, "connect", "127.0.0.2")
        assert peer(launcher, "connect").line() == server.line() == "ESTABLISHED"
        assert not select.select([holder], [], [], 0)[0]
    sockets = {os.readlink(path) for path in Path(f"/proc/{server.pid}/fd").iterdir()}
    udp = {f"socket:[{line.split()[9]}]" for line in Path("/proc/net/udp").read_text().splitlines()}
    assert not sockets & udp


@pytest.fixture
def network(become):
    """The words that run a command in a network of this test's, which has two addresses."""
    adding = "".join(f"ip address add 192.0.2.{host}/32 dev lo; " for host in (1, 2))
    script = f"set -e; ip link set lo up; {adding} echo ready; cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", script], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no network namespace")
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def test_two_users_meet_over_udp_on_addresses_of_the_network(network, users, peer):
    first, second = ([*network, *user] for user in users)
    server = peer(first, "listen", "192.0.2.1", ["--addr", "192.0.2.1"])
    client = peer(second, "connect", "192.0.2.1", ["--addr", "192.0.2.2"])
    assert server.line() == client.line() == "ESTABLISHED"
    os.kill(client.pid, signal.SIGKILL)
    assert server.line() == "DISCONNECTED"


@pytest.mark.parametrize(
    "address, complaint", [("192.0.2.1", "is taken"), ("192.0.2.3", "has no such address")]
)
def test_an_address_that_cannot_be_had_is_named(network, users, peer, port, address, complaint):
    peer([*network, *users[0]], "listen", "192.0.2.1", ["--addr", "192.0.2.1"])
    words = [*network, *users[1], "exec", "--port", str(port), "--addr", address, "true"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 125 and complaint in done.stderr


def test_keys_are_random_only_on_the_network(network, users, compiled):
    def keys(address):
        words = [*network, *users[0], "exec", "--addr", address, compiled("scenarios"), "keys"]
        return [int(key) >> 8 for key in subprocess.check_output(words).split()]

    assert keys("127.0.0.1") == keys("127.0.0.1")
    first, second = keys("192.0.2.1"), keys("192.0.2.1")
    steps = {after - before for run in (first, second) for before, after in zip(run, run[1:])}
    assert first != second and len(steps) > 3
