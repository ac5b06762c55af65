"""The quick set of Debian's own RDMA programs. ci/rdma-suite runs them all."""

import re
import shlex

import pytest
from rdma_tools import PERFTEST, QUICK, perftest, rping


def test_devinfo_shows_one_active_device_on_loopback(command):
    done = command("exec", "--isolate", "--", "ibv_devinfo", "-v")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"hca_id:\s+(\S+)", done.stdout) == ["rxe0"]
    assert "PORT_ACTIVE (4)" in done.stdout and "::ffff:127.0.0.1, RoCE v2" in done.stdout


@pytest.mark.parametrize("name", QUICK)
def test_a_tool_passes(pair, name):
    assert "invalid data" not in pair(*QUICK[name])


@pytest.mark.parametrize("name", ["send_lat", "write_bw-cm", "atomic_bw"])
def test_perftest_passes(pair, name):
    assert "#iterations" in pair(*PERFTEST[name])


def test_reads_that_overfill_the_link_lose_nothing(pair):
    """With no timeout, one lost packet would stop it for good."""
    assert "#iterations" in pair(*perftest("read_bw", "-q 9 -s 1048576 -u 0", iterations=5))


@pytest.mark.parametrize("faults", ["loss=5%,seed=1", "dup=10%,reorder=10%,delay=1ms,seed=2"])
def test_rping_passes_on_a_bad_link(pair, faults):
    assert pair(*rping("-C 20 -v"), "--faults", faults).count("rdma-ping-19:") == 2


def test_rping_passes_between_two_addresses(pair, build_dir):
    server, client = rping("-C 3 -v")
    launcher = shlex.quote(str(build_dir / "bin" / "rocefuzz"))
    assert "rdma-ping-2:" in pair(server, f"{launcher} exec --addr 127.0.0.2 -- {client}")


def test_rping_passes_on_ipv6(pair):
    with open("/proc/net/protocols") as protocols:
        if "UDPv6" not in protocols.read():
            pytest.skip("this kernel has no IPv6")
    assert "rdma-ping-2:" in pair(*rping("-C 3 -v", "::1"), "--addr", "::1")


def test_a_capture_holds_each_packet_once_and_passes_the_wire_oracle(pair, command, scratch):
    pair(*rping("-C 3"), "--pcap", "rping.pcap")
    assert (scratch / "rping.pcap").read_bytes().count(b"rdma-ping-1:") == 2  # READ, then WRITE
    done = command("pcap", "check", "rping.pcap")
    assert done.returncode == 0, done.stdout + done.stderr
