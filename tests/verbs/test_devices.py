"""All that a program can make a device do: docs/devices.md."""

import itertools
import os
import re
import subprocess

import pytest

from rocefuzz.support.programs import Schema

#: A mistake of cases/devices.c, and the step that brings it out.
MISTAKES = {
    "sorts-by-opcode": "trait name=undefined-fields seed=2",
    "trusts-length": "trait name=undefined-fields",
    "overfills-receives": "trait name=exact-sizes",
    "assumes-inline-room": "trait name=exact-sizes",
    "assumes-size": "trait name=sizes-as-rxe",
    "counts-no-credits": "trait name=early-slots",
    "mixes-keys": "trait name=distinct-keys",
    "shortens-number": "trait name=large-numbers",
    "reads-too-many": "trait name=late-reads",
    "trusts-event": "trait name=extra-events",
    "drains-too-late": "trait name=cleaned-cqs",
    "watches-last-byte": "trait name=unordered-data",
    "omits-fence": "trait name=late-reads",
    "announces-write": "lag side=client microseconds=100",
}
CONNECTS = ["ADDR_RESOLVED", "ROUTE_RESOLVED", "ESTABLISHED"]
ACCEPTS = ["CONNECT_REQUEST", "ESTABLISHED"]
FATAL = "local catastrophic error"


@pytest.fixture
def run(build_dir, tmp_path):
    schema = Schema(build_dir / "share" / "rocefuzz" / "program.desc")
    numbers = itertools.count()

    def write(steps):
        text = "".join(
            step
            if "{" in step
            else 'steps {{ plugin {{ plugin: "workload" operation: "{}" with: "{}" }} }}'.format(
                *step.partition(" ")[::2]
            )
            for step in steps
        )
        path = tmp_path / str(next(numbers))
        path.write_bytes(schema.parse_text("version: 1 " + text, "text").SerializeToString())
        return path

    def run(case, *programs, flags=(), target="fuzz_cases", **variables):
        words = [build_dir / "tests" / "bin" / target, "-detect_leaks=0", *flags]
        env = dict(os.environ, VERBS_CASE=case, ASAN_OPTIONS="symbolize=0", **variables)
        words += map(write, programs)
        return subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("case", MISTAKES)
def test_a_step_brings_out_a_mistake_that_the_usual_device_hides(run, case):
    done = run(case, [], [MISTAKES[case]])
    assert done.returncode and done.stderr.count("Executed ") == 1, done.stderr
    assert re.search("not so: |ASSERTION FAILED: misuse-", done.stderr), done.stderr


@pytest.mark.parametrize("case", MISTAKES)
def test_its_correct_form_passes_with_that_step_and_with_all(run, case):
    done = run(case, [MISTAKES[case]], MISTAKES.values(), VERBS_MENDED="1")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("case", ["sorts-by-opcode", "omits-fence", "announces-write"])
def test_the_search_soon_tries_such_a_step(run, case):
    assert "not so: " in run(case, flags=["-runs=1000", "-seed=1"]).stderr


def test_a_request_that_overtakes_a_read_is_acknowledged_without_a_retry(run):
    trace = run("omits-fence", [MISTAKES["omits-fence"]], ROCEFUZZ_TRACE="-").stdout
    assert trace.count("tx 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY") == 1 and " RC_ACK " in trace


def test_a_trait_counts_only_before_the_sides_start(run):
    assert run("assumes-size", ["start", MISTAKES["assumes-size"]]).returncode == 0


def test_a_device_shows_and_keeps_its_limits(run):
    limits = "mtu value=1500 of=clients", "max_qp_wr", "max_sge value=4", "max_cqe", "max_pd"
    limits += "max_qp_rd_atom value=16 of=server", "max_inline_data value=32"
    done = run("probes-limits", [f"limit name={limit}" for limit in limits])
    assert sorted(done.stdout.splitlines()) == [
        "client: mtu=1024 wr=512 sge=4 reads=128 pds=8,8 inline=0 srq=1 atomics=1",
        "server: mtu=4096 wr=512 sge=4 reads=16 pds=8,8 inline=0 srq=1 atomics=1",
    ]
    assert done.returncode == 0, done.stderr


def test_a_device_lacks_features_only_where_calls_may_fail(run):
    steps = ["trait name=no-srq", "trait name=no-atomics"]
    assert "srq=1 atomics=1" in run("probes-limits", steps).stdout
    assert "srq=0 atomics=0" in run("probes-limits", steps, VERBS_ALL_FAULTS="1").stdout


def test_the_gid_table_changes_from_run_to_run(run):
    tables = [[f"trait name=gids-{name}"] for name in ("as-linux-rxe", "with-gap")]
    assert re.findall(
        r"gids=(\S*,)", run("describes-device", *tables, []).stdout.replace("rxe0", " ")
    ) == [
        "0:fe:2,1:00:2,2:20:2,",
        "0:fe:1,1:fe:2,4:00:1,5:00:2,6:20:1,7:20:2,",
        "0:00:2,1:20:2,",
    ]


def after(seconds):
    return ["start", f"steps {{ wait {{ time {{ ms: {int(seconds * 1000)} }} }} }}"]


@pytest.mark.parametrize(
    "steps, client, server",
    [
        (["event side=client name=unreachable"], ["UNREACHABLE"], []),
        (["event side=server name=unreachable"], [], []),
        (["event side=server name=addr-change"], [], ["ADDR_CHANGE"] * 2),
        (["event side=client name=port-down value=9"], ["port error", "port active"], []),
        (["event side=client name=gid-change"], ["GID table change"], []),
        (["event side=client name=sm-change"], [], []),
        (["event side=server name=qp-fatal"], [], ["local work queue catastrophic error"]),
        (
            ["cm_error side=server error=remove-device"],
            ["DISCONNECTED"],
            ["DEVICE_REMOVAL"] * 2 + [FATAL],
        ),
    ],
)
def test_a_connected_side_gets_the_events_that_linux_gives(run, steps, client, server):
    seen = run("lists-events", after(2) + steps, VERBS_ALL_FAULTS="1").stdout
    assert re.findall("client (.*)", seen) == CONNECTS + client
    assert re.findall("server (.*)", seen) == ACCEPTS + server


def test_a_removal_rejects_a_request_that_was_not_yet_read(run):
    steps = [*after(0.5), "cm_error side=server error=remove-device"]
    seen = run("lists-events", steps, VERBS_ALL_FAULTS="1").stdout
    assert re.findall("client (.*)", seen) == [*CONNECTS[:2], "REJECTED"]
    assert re.findall("server (.*)", seen) == ["DEVICE_REMOVAL", FATAL]


def test_no_handshake_is_rejected_behind_the_back_of_a_side_that_waits(run):
    steps = [*after(0.5), "cm_error side=client error=reject"]
    seen = run("lists-events", steps, VERBS_ALL_FAULTS="1").stdout
    assert re.findall("client (.*)", seen) == CONNECTS


@pytest.mark.parametrize("case", ["exits-once-connected", "exits-soon-after-connecting"])
@pytest.mark.parametrize("steps", [[], ["lag side=client after=1 microseconds=500"]])
def test_an_exit_does_not_overtake_the_last_message_of_the_cm(run, case, steps):
    done = run(case, steps)
    assert re.findall("server (.*)", done.stdout)[:2] == ACCEPTS and "not so" not in done.stderr


def test_a_short_pause_does_not_end_the_wait_for_those_messages(run):
    lag = "lag side=client after=1 microseconds=500"
    wait = "steps { wait { time { us: 20 } } }"
    done = run("exits-soon-after-connecting", [lag, "start", wait, "pause side=server", wait])
    assert re.findall("server (.*)", done.stdout)[:2] == ACCEPTS and "not so" not in done.stderr


def test_a_port_that_is_down_loses_packets(run):
    steps = ["event side=server name=port-down value=9000000"]
    trace = run("lists-events", steps, VERBS_ALL_FAULTS="1", ROCEFUZZ_TRACE="-").stdout
    assert len(re.findall(r" a lost ", trace)) == 3 and "client ESTABLISHED" in trace
