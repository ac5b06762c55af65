"""What ci/rdma-suite runs: all of Debian's RDMA programs, and rdma-core's own tests."""

import gzip
import re
import sys
from pathlib import Path

import pytest
from rdma_tools import MORE, PERFTEST, UCX, by_name

#: Debian turns both layers off, and on one host each would rather use its own shared memory.
MPI = {
    "ucx": """--mca pml ucx --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any
        -x UCX_TLS=rc_verbs,ud_verbs,self""",
    "libfabric": "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs;ofi_rxm",
}
#: pyverbs 56 crashes when Python's collector closes a context before its objects, as at the exit.
WITHOUT_COLLECTOR = """
import gc, os, runpy, sys
gc.disable()
sys.argv = [sys.argv[1], "-v"]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
except SystemExit as end:
    os._exit(end.code)
"""
PYVERBS = Path("/usr/share/doc/rdma-core/tests")


@pytest.mark.parametrize("name", PERFTEST)
def test_perftest_passes(pair, name):
    assert "#iterations" in pair(*PERFTEST[name])


@pytest.mark.parametrize("name", MORE)
def test_another_mode_passes(pair, name):
    assert "rocefuzz exec: the" not in pair(*MORE[name])


def test_qperf_connects_by_lid_alone(pair):
    assert "latency" in pair("qperf", "qperf 127.0.0.1 -t 1 rc_lat quit", "--profile", "ib")


@pytest.mark.parametrize("name", UCX)
def test_ucx_perftest_passes(pair, name):
    """That benchmark writes its end mark into the buffer that earlier puts are still sending."""
    known = ["--allow", "misuse-buffer-changed-while-posted"] if "ucp_put_bw" in name else []
    assert "Final:" in pair(*UCX[name], *known)


def test_ucx_connects_through_the_cm(command, scratch):
    """ucx_perftest exchanges its addresses over TCP, and UCX's io_demo by the CM."""
    demo = "UCX_TLS=rc_verbs,ud_verbs UCX_SOCKADDR_TLS_PRIORITY=rdmacm io_demo -d 100:100000"
    script = f"{demo} & {demo} -i 1000 -o read,write -c 3 -y 1 127.0.0.1; s=$?; kill $!; exit $s"
    done = command("exec", "--isolate", "--pcap", "cm.pcap", "--", "sh", "-c", script)
    assert done.returncode == 0 and "Connected to server" in done.stdout, done.stdout + done.stderr
    assert (scratch / "cm.pcap").stat().st_size > 1000 * 100


@pytest.mark.parametrize("layer", MPI)
def test_open_mpi_runs_an_all_to_all(command, scratch, layer):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 4, *MPI[layer].split()]
    program = [sys.executable, Path(__file__).parent / "programs" / "all_to_all.py"]
    done = command(
        "exec", "--isolate", "--pcap", "mpi.pcap", "--", *mpirun, *program, HOME=str(scratch)
    )
    assert done.returncode == 0 and done.stdout.count("passed") == 4, done.stdout + done.stderr
    assert (scratch / "mpi.pcap").stat().st_size > 4 * 3 * 300_000


@pytest.mark.parametrize("kind", "pd cq mr mw ah srq qp group".split())
def test_a_limit_is_true_and_enforced(command, compiled, kind):
    done = command("exec", "--isolate", "--", compiled("limits"), kind)
    assert done.returncode == 0, done.stderr


def test_reads_of_4_mib_on_257_qps_complete(pair):
    output = pair(*by_name("ib_read_bw -F -N -u 20 -q 257 -s 4194304 -n 5"), seconds=900)
    print(*re.findall(r"^ 4194304(?:\s+[\d.]+){4}", output, re.M))
    assert re.search(r"^ 4194304 +1285 ", output, re.M)


def unpack_pyverbs_tests(folder):
    """Debian ships them as documentation, the larger ones compressed."""
    folder.mkdir()
    for file in PYVERBS.glob("*.py*"):
        with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as packed:
            (folder / file.name.removesuffix(".gz")).write_bytes(packed.read())
    return folder / "run_tests.py"


def test_rdma_cores_own_tests_pass(command, scratch):
    runner = unpack_pyverbs_tests(scratch / "tests")
    done = command(
        "exec", "--isolate", "--", sys.executable, "-c", WITHOUT_COLLECTOR, runner, timeout=900
    )
    assert done.returncode == 0, done.stderr
    results = re.findall(r"^(test_\w+) \((?s:.*?)\.\.\. (?s:.*?)\b(ok$|skipped)", done.stderr, re.M)
    passed = {name for name, result in results if result == "ok"}
    print(*done.stderr.splitlines()[-3:])
    expected = (Path(__file__).parent / "pyverbs-expected.txt").read_text().splitlines()
    assert {name for name in expected if not name.startswith("#")} - passed == set()
