"""`rocefuzz compare`. The device is a second engine, that of an enclosing `rocefuzz exec`."""

import os
from pathlib import Path

import pytest

from rocefuzz.comparison import output, verdict

SEED = Path(__file__).resolve().parents[2] / "corpus/post_send/seeds/send.txtpb"
THREE_REQUESTS = """steps { post_send { requests { operation: WRITE } requests { operation: READ }
                                    requests {} } }"""
PRINTED = """\
device dev0 version=1 vendor=0x2c9 gid=3 mtu=4096
step 0 post_send
call cq[0] verb=ibv_destroy_cq result=EBUSY
completion cq[1] qp=qp[1] id=4 status=SUCCESS opcode=RECV length=61 flags=0
completion cq[0] qp=qp[0] id=1 status=SUCCESS opcode=RDMA_WRITE length=61 flags=0
completion cq[0] qp=qp[0] id=2 status=SUCCESS opcode=RDMA_READ length=61 flags=0
step last
state qp[0] state=RTS
memory buf[0] digest=0123456789abcdef
end whole
"""


@pytest.fixture
def compare(rocefuzz, build_dir):
    def run(*args, faults=(), **env):
        command = [build_dir / "bin" / "rocefuzz", "compare", *args]
        return rocefuzz("exec", "--isolate", *faults, "--", *command, env={**os.environ, **env})

    return run


def test_a_device_that_agrees_gives_status_0(compare):
    done = compare(SEED, "--device", "rxe0")
    assert (done.returncode, done.stdout) == (0, f"{SEED}: the same\n"), done.stderr


def test_a_program_that_is_not_whole_says_so(compare, program):
    path = program("steps { link_fault { kind: ECN_MARK skip: 9 } } steps { post_send {} }")
    done = compare(path)
    assert (done.returncode, done.stdout) == (0, f"{path}: the same (1 part left out)\n")
    assert "left out: step 0 (link_fault)" in done.stderr


def test_a_planted_difference_is_shown(compare, program):
    path = program(
        """setup { pair { a { attributes { retry_cnt: 0 } } } }
           steps { post_send { requests { operation: WRITE } } }"""
    )
    done = compare(path, faults=("--faults", "loss=100%"))
    assert done.returncode == 1, done.stderr
    assert done.stdout.splitlines()[:4] == [
        f"{path}: 3 differences",
        "  step 0 post_send: the completion of request 1 (RDMA_WRITE on RC qp[0])",
        "    engine: status=SUCCESS opcode=RDMA_WRITE",
        "    rxe0:   status=RETRY_EXC_ERR",
    ]
    assert "the state of qp[0]" in done.stdout and "the bytes of buf[1]" in done.stdout


@pytest.mark.parametrize(
    "flags, env, cause",
    [
        (["--device", "mlx5_9"], {}, "mlx5_9: this host has no such RDMA device"),
        ([], {"CC": "no-such-cc"}, "CC names no-such-cc, which is not there"),
        ([], {"CC": "gcc -nostdinc"}, "needs libibverbs-dev"),
    ],
)
def test_a_broken_set_up_gives_status_2(compare, flags, env, cause):
    done = compare(SEED, *flags, **env)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def test_a_bad_input_does_not_stop_the_others(compare, program):
    done = compare(program("steps {"), SEED)
    assert done.returncode == 2 and done.stdout == f"{SEED}: the same\n"


@pytest.fixture(scope="module")
def judge(exported, tmp_path_factory):
    """The kinds of difference between PRINTED and other outputs."""
    path = tmp_path_factory.mktemp("judge") / "program.txtpb"
    path.write_text(THREE_REQUESTS)
    export = exported(path)[1]

    def kinds(*texts):
        theirs = [output.parse(text) for text in texts]
        result = verdict.judge(export, [output.parse(PRINTED)], theirs)
        return [difference.subject.kind for difference in result.new]

    return kinds


def swapped(first, second):
    lines = PRINTED.splitlines(keepends=True)
    lines[first], lines[second] = lines[second], lines[first]
    return "".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        swapped(3, 4),
        PRINTED.replace("EBUSY", "EINVAL"),
        PRINTED.replace("RDMA_WRITE length=61 flags=0", "RDMA_WRITE length=0 flags=0x2"),
        PRINTED.replace("step last", "libibverbs: Warning: something\nstep last"),
    ],
    ids=["order between queues", "error number", "a WRITE's length and flags", "noise"],
)
def test_what_the_specification_leaves_open_is_no_difference(judge, text):
    assert text != PRINTED and judge(text) == []


@pytest.mark.parametrize(
    "text, kinds",
    [
        (swapped(4, 5), ["order"]),
        (PRINTED.replace("EBUSY", "ok"), ["call"]),
        (PRINTED.replace("RDMA_READ length=61", "RDMA_READ length=60"), ["completion"]),
        (PRINTED.replace("RECV length=61 flags=0", "RECV length=61 flags=0x1"), ["completion"]),
        (PRINTED.replace("step last", PRINTED.splitlines()[4] + "\nstep last"), ["completion"]),
        (PRINTED.replace("step last", "event qp[0] type=QP_FATAL\nstep last"), ["event"]),
        (PRINTED.replace("=RTS", "=ERR"), ["state"]),
        (PRINTED.replace("cdef", "cdee"), ["memory"]),
        (PRINTED.partition("step last")[0], ["end"]),
    ],
    ids="order result length flag twice event state memory crash".split(),
)
def test_all_else_is(judge, text, kinds):
    assert judge(text) == kinds


def test_a_race_is_forgiven_but_a_crash_is_not(judge):
    assert judge(PRINTED.replace("=RTS", "=ERR"), PRINTED) == []
    assert judge(PRINTED.partition("step last")[0], PRINTED) == ["end"]
