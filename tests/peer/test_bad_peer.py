"""A peer that misbehaves, in both backends. courier.c says what its messages are."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest
from rocefuzz.support.programs import Schema

HERE = Path(__file__).resolve().parent
PARCEL = bytes(4) + b"\0\0\0\1" + bytes(4) + b"\x08\0\0\0" + b"deliver".ljust(16, b"\0")
PARCEL = PARCEL.ljust(5000, b".")
NOTE = b"a note, inline.\0"
LOSSY_LINK = "steps { link_rates { drop: 15 seed: %d } } steps { plugin { plugin: 'workload' "
LOSSY_LINK += "operation: 'start' } } steps { wait { time { ms: 60000 } } }\n"


def step(operation, arguments, data=b""):
    text = "".join(f"\\{byte:03o}" for byte in data)
    call = f"operation: '{operation}' with: '{arguments}' data: '{text}'"
    return f"steps {{ plugin {{ plugin: 'workload' {call} }} }}\n"


def order(side, letter):
    """The client lies in its parcel, whose header comes back to it."""
    offset = ["client", "server"].index(side)
    return step("change_bytes", f"side=client message=1 offset={offset}", letter.encode())


def patched(data, offset, patch):
    return data[:offset] + patch + data[offset + len(patch) :]


class Courier:
    def __init__(self, target, schema, folder):
        self.target, self._schema, self.folder = target, schema, folder

    def run(self, *words, **variables):
        options = {"ASAN_OPTIONS": "symbolize=0", "UBSAN_OPTIONS": "symbolize=0"}
        env = dict(os.environ, ROCEFUZZ_EXPLAIN="1", **options, **variables)
        command = [self.target, *words]
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)

    def write(self, *programs):
        paths = [self.folder / f"input-{number}" for number in range(len(programs))]
        for path, text in zip(paths, programs):
            path.write_bytes(self._schema.parse_text(text, "text").SerializeToString())
        return paths

    def arrivals(self, *steps, **variables):
        """What the sides have got in the last run, by its name."""
        log = self.folder / "log"
        log.write_text("")
        done = self.run(*self.write("".join(steps)), COURIER_LOG=str(log), **variables)
        assert done.returncode == 0 and "rocefuzz:" not in done.stderr, done.stderr
        lines = (line.split(" ") for line in log.read_text().splitlines())
        return {name: bytes.fromhex(digits) for name, digits in lines}


@pytest.fixture(scope="module")
def whole_target(build_dir, rocefuzz, tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("whole programs are fuzzed only on x86-64")
    folder = tmp_path_factory.mktemp("courier")
    build = [build_dir / "bin" / "rocefuzz-cc", HERE / "courier.c", "-lrdmacm", "-libverbs"]
    subprocess.run([*build, "-o", folder / "courier"], check=True)
    commands = ["--server", "./courier server", "--client", "./courier"]
    commands += [f"--without={faults}" for faults in ("failed-calls", "cm-errors", "deaths")]
    made = rocefuzz("make-target", "-o", "fuzz_whole", *commands, cwd=folder)
    assert made.returncode == 0, made.stderr
    return folder / "fuzz_whole"


@pytest.fixture(scope="module")
def schema(build_dir):
    return Schema(build_dir / "share" / "rocefuzz" / "program.desc")


@pytest.fixture
def linked(build_dir, schema, tmp_path):
    return Courier(build_dir / "tests" / "bin" / "fuzz_courier", schema, tmp_path)


@pytest.fixture
def whole(whole_target, schema, tmp_path):
    return Courier(whole_target, schema, tmp_path)


@pytest.fixture(params=["linked", "whole"])
def courier(request):
    return request.getfixturevalue(request.param)


def test_each_message_of_a_client_can_be_changed_and_its_buffer_stays(courier):
    got = courier.arrivals(
        step("change_private_data", "side=client message=0 offset=54", b"beyond"),
        step("change_bytes", "side=client message=0 offset=2", b"lie!"),
        step("change_length", "side=client message=0 length=21", b"+-"),
        step("change_bytes", "side=client message=1 offset=4094 more=1", b"ab"),
        step("change_length", "side=client message=1 length=4500"),
        step("change_immediate", "side=client message=1 value=255"),
    )
    assert got["hello"] == b"hello".ljust(54, b"\0") + b"be"
    assert got["note"] == (patched(NOTE, 2, b"lie!") + b"+-+-+").ljust(32, b"\0")
    assert got["parcel"] == patched(PARCEL, 4094, b"abab")[:4500]
    assert got["immediate"] == b"\0\0\0\xff"
    assert got["source"] == PARCEL


def test_each_message_of_a_server_can_be_changed(courier):
    got = courier.arrivals(
        step("change_private_data", "side=server message=0", b"nev"),
        step("change_private_data", "side=server message=1 offset=1", b"ELC"),
        step("change_bytes", "side=server message=0 offset=4095", b"xyz"),
        step("change_length", "side=server message=2 length=0"),
    )
    assert got["rejection"].rstrip(b"\0") == b"never" and got["offer"].startswith(b"wELCome\0")
    assert got["first-read"] == patched(PARCEL, 4095, b"xyz") and got["second-read"] == PARCEL
    assert got["receipt"] == b""


def test_only_one_side_lies_in_a_run(linked):
    got = linked.arrivals(
        step("change_bytes", "side=client message=1", b"\0\0!"),
        step("change_private_data", "side=server message=0", b"nev"),
    )
    assert got["rejection"].startswith(b"never") and got["parcel"] == PARCEL


@pytest.mark.parametrize(
    "side, message, name", [("client", 1, "parcel"), ("server", 0, "first-read")]
)
def test_what_is_sent_again_has_the_same_lie(linked, side, message, name):
    lie = step("change_bytes", f"side={side} message={message} offset=4094", b"over")
    log, capture = linked.folder / "log", linked.folder / "pcap"
    inputs = linked.write(*(lie + LOSSY_LINK % seed for seed in range(1, 25)))
    done = linked.run("-detect_leaks=0", *inputs, COURIER_LOG=str(log), ROCEFUZZ_PCAP=str(capture))
    assert done.returncode == 0, done.stderr
    got = re.findall(rf"^{name} (\w+)$", log.read_text(), re.MULTILINE)
    assert set(got) == {patched(PARCEL, 4094, b"over").hex()}
    assert capture.read_bytes().count(b"er" + b"." * 900) > len(got)


def test_nothing_that_the_liar_does_is_a_finding(courier):
    letters = "abcefhlmow" + ("ru" if courier.target.name == "fuzz_whole" else "")
    programs = [order("client", letter) for letter in letters]
    done = courier.run(*courier.write(*programs, order("server", "r")))
    *survived, last = done.stderr.split("Running: ")[1:]
    assert len(survived) == len(letters) and "heap-buffer-overflow" in last, done.stderr
    assert not re.search("ERROR|ASSERTION|Assertion|runtime error", "".join(survived))
    assert "no finding" not in last


def test_a_liar_that_computes_for_ever_is_killed(linked):
    done = linked.run("-timeout=1", *linked.write(order("client", "s")), ROCEFUZZ_TRACE="-")
    assert done.returncode == 0 and " a note killed" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "letter, text",
    [
        ("a", "Assertion `order != 'a'' failed"),
        ("h", "LeakSanitizer"),
        ("l", "misuse-deadlock"),
        ("o", "misuse-object-left"),
    ],
)
def test_the_receiver_is_judged(courier, letter, text):
    done = courier.run(*courier.write(order("server", letter)))
    assert done.returncode != 0 and text in done.stderr and "no finding" not in done.stderr


def test_the_receiver_may_give_up_or_wait_for_ever(courier):
    done = courier.run(*courier.write(order("server", "e"), order("server", "w")))
    assert done.returncode == 0 and "the server ends with status 1" in done.stderr, done.stderr


def test_a_step_that_changes_nothing_excuses_nobody(linked):
    same = step("change_bytes", "side=server message=2", b"\0")
    absent = step("change_length", "side=server message=9 length=1")
    done = linked.run(*linked.write(same + absent + order("server", "o")))
    assert "misuse-object-left" in done.stderr


def test_the_command_reads_a_sanitizers_report_on_a_linked_liar_as_no_finding(linked, rocefuzz):
    inputs = linked.write(order("client", "r"), order("client", "u"))
    done = rocefuzz("repro", "--target", linked.target, *inputs)
    assert done.returncode == 0 and done.stdout.count("is not judged") >= 2, done.stdout


def find(courier, mistake, **variables):
    words = ["-runs=5000", "-seed=1", "-mutate_depth=2", "-print_funcs=0"]
    done = courier.run(*words, COURIER_MISTAKE=mistake, **variables)
    sign = "ERROR: AddressSanitizer" if mistake == "magic" else f"mistake: {mistake}"
    assert done.returncode != 0 and sign in done.stderr, done.stderr[-3000:]


@pytest.mark.parametrize("mistake", ["magic", "command", "immediate", "length", "hello"])
def test_hints_lead_to_a_value_that_no_guess_would_hit(linked, mistake):
    find(linked, mistake)


@pytest.mark.parametrize("mistake", ["magic", "hello"])
def test_a_whole_program_gives_hints_too(whole, mistake):
    find(whole, mistake, ROCEFUZZ_BAD_PEER="client")


@pytest.mark.parametrize(
    "name, side, liars",
    [("linked", "", "a"), ("linked", "server", "b"), ("linked", "any", "ab"), ("whole", "", "")],
)
def test_only_the_sides_lie_that_the_variable_or_else_the_workload_names(
    request, name, side, liars
):
    variables = {"COURIER_MISTAKE": "none", "ROCEFUZZ_BAD_PEER": side, "ROCEFUZZ_TRACE": "-"}
    done = request.getfixturevalue(name).run("-runs=50", "-seed=1", "-print_funcs=0", **variables)
    assert done.returncode == 0, done.stderr[-3000:]
    assert set(re.findall(r" ([ab]) note change_", done.stdout)) == set(liars)


def test_the_flag_reaches_the_target_and_its_findings_replay_without_it(linked, rocefuzz):
    env = dict(os.environ, COURIER_MISTAKE="offer")
    words = ["--bad-peer", "server", linked.target, "-j1", "--seed", 1, "--", "-runs=30"]
    done = rocefuzz("fuzz", *words, cwd=linked.folder, env=env)
    assert done.returncode == 1 and "stumble < visit" in done.stdout, done.stdout + done.stderr
    (found,) = linked.folder.glob("rocefuzz-out/buckets/*/minimized")
    again = rocefuzz("repro", "--target", linked.target, found, env=env)
    assert again.returncode == 1 and "mistake: offer" in again.stdout + again.stderr


@pytest.mark.parametrize(
    "words, text",
    [
        (["kv", "--bad-peer", "sever"], "--bad-peer takes any, server, client"),
        (["kv", "--bad-peer", "client2"], "the bad peer cannot be 'client2'"),
        (["--bad-peer", "post_send"], "--bad-peer needs a verbs workload"),
    ],
)
def test_a_wrong_use_of_the_flag_is_named(rocefuzz, tmp_path, words, text):
    done = rocefuzz("fuzz", *words, "--time", 5, cwd=tmp_path)
    assert done.returncode == 2 and text in done.stderr, done.stderr
