"""The known differences, against recorded outputs of Linux 6.12's rxe.

Each file in rxe/ is a program, and in its `# rxe:` lines what that printed in ci/conformance.
"""

import re
from pathlib import Path

import pytest

from measure.conformance import coverage
from rocefuzz.comparison import known, output, running, verdict
from rocefuzz.export import toolchain
from rocefuzz.running.processes import Deadline

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def judge(exported, tmp_path_factory):
    """Compares the engine with a recording, in which a pattern may first be replaced."""
    runs = {}

    def run(name, pattern=None, replacement=""):
        path = HERE / "rxe" / f"{name}.txtpb"
        if name not in runs:
            export, binary = exported(path)[1], tmp_path_factory.mktemp("rxe") / "program"
            toolchain.build(export.source, binary)
            runs[name] = export, running.on_engine(binary, False, Deadline())
        text = "\n".join(re.findall(r"^# rxe: (.*)", path.read_text(), re.MULTILINE))
        if pattern:
            text, count = re.subn(pattern, replacement, text, count=1)
            assert count
        export, ours = runs[name]
        return verdict.judge(export, [ours], [output.parse(text)])

    return run


@pytest.mark.parametrize("name", known.NAMES)
def test_it_is_known_by_name_and_only_on_rxe(judge, name):
    result = judge(name)
    assert result.details() == [] and name in result.known
    assert judge(name, "vendor=0xffffff", "vendor=0x2c9").new


@pytest.mark.parametrize("name", [name for name in known.NAMES if name != "no-zero-based-region"])
def test_it_excuses_no_stray_write_and_no_refused_call(judge, name):
    # Node a's buffer is only read, except by READs and atomics.
    buffer = int(name == "no-read-depth")
    if name != "long-atomic":
        assert judge(name, rf"(buf\[{buffer}\] digest=)", r"\g<1>0").new
    assert judge(name, "(ibv_dereg_mr result=)ok", r"\1EBUSY").new


@pytest.mark.parametrize(
    "name, pattern, replacement",
    [
        ("grh-flag", "RECV length=61", "RECV length=60"),
        ("invalidate-flag", "flags=0x5", "flags=0x1"),
        ("long-send-status", "REM_OP_ERR", "REM_ACCESS_ERR"),
        ("no-responder-event", r"(qp\[1\] state=)ERR", r"\1RTS"),
        ("local-error-flushed", r"(qp\[0\] state=)ERR", r"\1RTS"),
        ("local-error-flushed", "id=2 status=WR_FLUSH_ERR", "id=2 status=LOC_LEN_ERR"),
        ("beyond-window", "id=1 status=SUCCESS.*", "id=1 status=MW_BIND_ERR"),
        ("window-holds-qp", r"(qp\[0\] verb=ibv_destroy_qp result=)ok", r"\1EINVAL"),
    ],
)
def test_a_near_miss_is_new(judge, name, pattern, replacement):
    assert judge(name, pattern, replacement).new


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in HERE.glob("rxe/*.txtpb")} - set(known.NAMES))
)
def test_in_the_other_recordings_the_device_is_as_rxe(judge, name):
    result = judge(name)
    assert (result.details(), result.known) == ([], [])


def test_coverage_counts_only_what_completed(judge, exported):
    result = judge("no-sqe")
    export = exported(HERE / "rxe" / "no-sqe.txtpb")[1]
    gaps = coverage.measure([(export, result.ours, result.theirs)])[1]
    assert "RDMA_READ" in gaps and "WR_FLUSH_ERR" in gaps and "LOC_QP_OP_ERR" not in gaps


def test_the_manual_gives_the_rule_for_each():
    manual = (HERE.parents[1] / "docs" / "conformance.md").read_text()
    section = manual.partition("## Known differences")[2].partition("\n## ")[0]
    assert tuple(re.findall(r"^\| `([a-z0-9-]+)` \|", section, re.MULTILINE)) == known.NAMES
