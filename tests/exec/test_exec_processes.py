"""Separate commands on one address: how they meet, and what happens when one ends."""

import json
import os
import re
import signal
import stat
import time
from pathlib import Path

import pytest

RTU, DREQ, DREP = b"\x14", b"\x15", b"\x16"


@pytest.fixture
def cm_peer(start, compiled):
    def run(role, cm_port=7000, address="127.0.0.1", own="127.0.0.1", options=()):
        peer = start(compiled("cm_peer"), role, address, cm_port, options=["--addr", own, *options])
        peer.pid = int(peer.line())
        return peer

    return run


@pytest.fixture
def connection(cm_peer):
    def connect(cm_port=7000, client_address="127.0.0.1"):
        server = cm_peer("listen", cm_port)
        client = cm_peer("connect", cm_port, own=client_address)
        assert server.line() == client.line() == "ESTABLISHED"
        return server, client

    return connect


@pytest.mark.parametrize("client_address", ["127.0.0.1", "127.0.0.2"])
def test_a_killed_client_is_disconnected(connection, client_address):
    server, client = connection(client_address=client_address)
    os.kill(client.pid, signal.SIGKILL)
    assert server.line() == "DISCONNECTED"
    assert client.finish() == -signal.SIGKILL


def test_a_server_that_exits_without_cleaning_up_is_disconnected(connection):
    server, client = connection()
    assert server.finish() == 0
    assert client.line() == "DISCONNECTED"


@pytest.mark.parametrize("client_address", ["127.0.0.1", "127.0.0.2"])
def test_a_process_that_exits_sends_the_drep_that_it_owes(cm_peer, scratch, client_address):
    server = cm_peer("listen")
    client = cm_peer("connect", own=client_address, options=["--pcap", "drep.pcap"])
    assert server.line() == client.line() == "ESTABLISHED"
    client.say("disconnect")
    assert server.line() == "DISCONNECTED" and server.finish() == 0
    assert client.line() == "DISCONNECTED"
    # A DREQ that went unanswered would come twice.
    kinds = re.findall(
        rb"(?s)\x01\x07\x02\x03.{12}\0(.)\0{6}", (scratch / "drep.pcap").read_bytes()
    )
    assert kinds[-3:] == [RTU, DREQ, DREP]


def test_a_program_that_crashes_dies_of_its_own_signal(connection):
    server, client = connection()
    os.kill(server.pid, signal.SIGSEGV)
    assert client.line() == "DISCONNECTED" and server.finish() == -signal.SIGSEGV


def test_others_carry_on_after_the_first_command_is_killed(connection, cm_peer):
    first, its_client = connection(7000)
    survivor = cm_peer("listen", 7001)
    first.process.kill()
    assert its_client.line() == "DISCONNECTED"
    assert cm_peer("connect", 7001).line() == survivor.line() == "ESTABLISHED"
    assert cm_peer("connect", 7000).line() == "REJECTED"
    connection(7000)


def test_a_stopped_program_holds_up_only_its_own_peers(cm_peer, connection):
    stopped = cm_peer("listen", 7000)
    os.kill(stopped.pid, signal.SIGSTOP)
    waiting = cm_peer("connect", 7000)
    connection(7001)
    os.kill(stopped.pid, signal.SIGCONT)
    assert waiting.line() == "ESTABLISHED"


def test_senders_that_are_killed_or_stopped_in_mid_stream_harm_no_other(command, compiled, port):
    done = command("exec", "--port", port, "--", compiled("crowd"))
    assert done.returncode == 0, done.stderr


def test_a_multicast_reaches_the_members_on_every_address(start, compiled):
    def member(address):
        running = start(compiled("scenarios"), "group", options=["--addr", address])
        assert running.line() == "joined"
        return running

    members = [member("127.0.0.1"), member("127.0.0.1")]
    for late in ([], ["127.0.0.2"]):
        members += map(member, late)
        members[0].say("send")
        for other in members[1:]:
            other.say("receive")
        assert [one.line() for one in members] == ["success"] * len(members)


def test_a_peer_without_the_cm_gets_its_ack_and_then_an_error(start, compiled):
    sender, receiver = (start(compiled("scenarios"), "remote") for _ in range(2))
    numbers = sender.line(), receiver.line()
    sender.say(numbers[1])
    receiver.say(numbers[0])
    assert sender.line() == receiver.line() == "connected"
    receiver.say("receive")
    sender.say("send")
    assert sender.line() == "success" and receiver.finish() == 0
    sender.say("send")
    assert sender.line() == "transport retry counter exceeded"


def test_resources_names_the_owners(connection, command):
    server, client = connection()
    listing = json.loads(command("resources", "--json").stdout)
    ids = {(row["pid"], row["state"]): row for row in listing["cm_ids"]}
    qps = {row["pid"]: row for row in listing["qps"]}
    assert ids[server.pid, "LISTEN"]["src-addr"] == "127.0.0.1:7000"
    assert ids[client.pid, "CONNECT"]["lqpn"] == qps[server.pid]["rqpn"]
    assert (qps[client.pid]["state"], qps[client.pid]["comm"]) == ("RTS", "cm_peer")
    line = f"state LISTEN ps TCP pid {server.pid} comm cm_peer src-addr 127.0.0.1:7000 dst-addr 0."
    assert line in command("resources").stdout
    server.finish()
    assert f"pid {server.pid} " not in command("resources").stdout


def test_the_rdma_tool_lists_the_device_and_the_owners(connection, command, port):
    def rdma(words):
        done = command("exec", "--port", port, "--", "rdma", "-j", *words.split())
        assert (done.returncode, done.stderr) == (0, "")
        return [row for row in json.loads(done.stdout) if row]

    server, client = connection()
    os.kill(client.pid, signal.SIGSTOP)
    ((link,), (device,), (counts,)) = rdma("link"), rdma("dev"), rdma("resource")
    assert (link["ifname"], link["state"], link["netdev"]) == ("rxe0", "ACTIVE", "lo")
    assert device["node_type"] == "ca" and (counts["qp"], counts["cm_id"]) == (2, 3)
    (listener,) = rdma("resource show cm_id state LISTEN")
    assert (listener["pid"], listener["comm"]) == (server.pid, "cm_peer")
    qps = {row["pid"]: row for row in rdma("resource show qp")}
    assert qps[server.pid]["rqpn"] == qps[client.pid]["lqpn"]
    assert rdma(f"resource show qp link rxe0/1 lqpn {qps[client.pid]['lqpn']}") == [qps[client.pid]]
    pds = {row["pid"]: row["pdn"] for row in rdma("resource show pd")}
    assert pds == {pid: qp["pdn"] for pid, qp in qps.items()}
    assert [row["users"] for row in rdma("resource show cq")] == [1] * 4
    assert {(row["pid"], row["mrlen"]) for row in rdma("resource show mr")} == {
        (pid, 5000) for pid in qps
    }


def test_rdma_core_finds_the_device_by_netlink(command, port):
    """Without netlink, it would start from this folder."""
    script = "rm -r $SYSFS_PATH/class/infiniband_verbs && ibv_devinfo"
    done = command("exec", "--port", port, "--", "sh", "-c", script)
    assert done.returncode == 0 and "PORT_ACTIVE" in done.stdout


def wake_ups(pid):
    lines = (task.read_text().splitlines() for task in Path(f"/proc/{pid}/task").glob("*/status"))
    return sum(int(line.split()[1]) for task in lines for line in task if "ctxt_switches" in line)


def test_an_idle_connection_comes_to_rest(connection):
    server, _ = connection()
    counts = [wake_ups(server.pid)]
    while len(counts) < 20 and counts[-3:] != counts[-1:] * 3:
        time.sleep(0.3)
        counts.append(wake_ups(server.pid))
    assert counts[-3:] == counts[-1:] * 3


def test_the_asan_build_sanitizes_the_engine_in_a_plain_program(cm_peer, build_dir):
    if not (build_dir / "lib" / "rocefuzz" / "libroce-engine-asan.so").exists():
        pytest.skip("this build has no sanitizer")
    maps = Path(f"/proc/{cm_peer('listen').pid}/maps").read_text()
    assert "libroce-engine-asan.so" in maps and "libclang_rt.asan" in maps


def test_shared_files_are_private_and_nothing_is_left(start, port):
    shell = start("sh", "-c", "echo $ROCEFUZZ_EXEC_FOLDER; read line; ibv_devinfo >/dev/null")
    folder = Path(shell.line())
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert shell.finish() == 0 and not folder.exists()
    assert f"/{port}/127.0.0.1" not in Path("/proc/net/unix").read_text()


def test_a_child_that_outlives_the_command_keeps_the_device(start):
    shell = start("sh", "-c", "exec 3<&0; (read line <&3; ibv_devinfo) &")
    assert shell.process.wait(60) == 0
    shell.say("go")
    assert shell.line().split() == ["hca_id:", "rxe0"]


def test_isolated_jobs_use_the_same_ports_and_do_not_meet(start, compiled, command):
    if "no network namespace" in command("exec", "--isolate", "--", "true").stderr:
        pytest.skip("this system allows no network namespace")
    program = compiled("cm_peer")
    for _ in range(2):
        assert start(program, "listen", "127.0.0.1", 7000, options=["--isolate"]).line().isdigit()
    outsider = start(program, "connect", "127.0.0.1", 7000)
    assert outsider.line().isdigit() and outsider.line() == "REJECTED"
