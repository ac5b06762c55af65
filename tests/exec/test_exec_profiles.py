"""--profile and --interface."""

import re

import pytest
from rdma_tools import rping

ADDRESS_OF = """
import fcntl, socket, struct, sys
answer = fcntl.ioctl(socket.socket(), 0x8915, struct.pack("40s", sys.argv[1].encode()))
print(socket.inet_ntoa(answer[20:24]), socket.if_nametoindex(sys.argv[1]))
"""


def test_devinfo_shows_an_mlx5_device(command):
    done = command("exec", "--isolate", "--profile", "mlx5", "--", "ibv_devinfo", "-v")
    assert re.findall(r"hca_id:\s+(\S+)", done.stdout) == ["mlx5_0"], done.stderr
    assert re.search(r"GID\[  3\]:\s+::ffff:127.0.0.1, RoCE v2", done.stdout)


@pytest.mark.parametrize("tool", ["ibv_rc_pingpong", "ibv_ud_pingpong"])
def test_a_peer_is_addressed_by_its_lid_alone(pair, tool):
    output = pair(f"{tool} -n 5", f"{tool} -n 5 127.0.0.1", "--profile", "ib")
    assert output.count("remote address: LID 0x0001") == 2


@pytest.mark.parametrize("profile", ["mlx5", "ib"])
def test_the_cm_connects(pair, profile):
    assert "rdma-ping-2:" in pair(*rping("-C 3 -v"), "--profile", profile)


def test_the_interface_answers_to_its_chosen_name(command):
    flags = ["--isolate", "--addr", "127.0.0.9", "--interface", "ib7"]
    done = command("exec", *flags, "--", "/usr/bin/python3", "-c", ADDRESS_OF, "ib7")
    assert done.stdout == "127.0.0.9 1\n", done.stderr


def test_one_address_has_one_device(command, build_dir):
    inner = [build_dir / "bin" / "rocefuzz", "exec", "--profile", "mlx5", "--", "true"]
    done = command("exec", "--isolate", "--profile", "ib", "--", *inner)
    assert done.returncode == 125 and "in use with --profile ib" in done.stderr
