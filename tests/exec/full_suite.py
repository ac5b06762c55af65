"""What ci/rdma-suite runs: all of Debian's RDMA programs, and rdma-core's own tests."""

import gzip
import re
import sys
from pathlib import Path

import pytest
from rdma_tools import MORE, PERFTEST, by_name

PYVERBS = Path("/usr/share/doc/rdma-core/tests")


@pytest.mark.parametrize("name", PERFTEST)
def test_perftest_passes(pair, name):
    assert "#iterations" in pair(*PERFTEST[name])


@pytest.mark.parametrize("name", MORE)
def test_another_mode_passes(pair, name):
    assert "rocefuzz exec: the" not in pair(*MORE[name])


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
    done = command("exec", "--isolate", "--", sys.executable, runner, "-v", timeout=900)
    assert done.returncode == 0, done.stderr
    results = re.findall(r"^(test_\w+) \((?s:.*?)\.\.\. (?s:.*?)\b(ok$|skipped)", done.stderr, re.M)
    passed = {name for name, result in results if result == "ok"}
    print(f"{len(passed)} passed, {len(results) - len(passed)} skipped")
    expected = (Path(__file__).parent / "pyverbs-expected.txt").read_text().splitlines()
    assert {name for name in expected if not name.startswith("#")} - passed == set()
