"""The seeds do what their comments say, in the same way each time, with well-formed packets."""

import re
import subprocess
from pathlib import Path

import pytest

from rocefuzz.support.programs import parse_hex

ROOT = Path(__file__).resolve().parents[2]
SEEDS = sorted(ROOT.glob("corpus/*/seeds/*.txtpb"))
TARGETS = sorted({seed.parents[1].name for seed in SEEDS})
EXPECTATION = re.compile(r"^# expect: (.*)$", re.MULTILINE)
BREAKS_A_PACKET = re.compile(r"header|peer_raw|raw_|patch", re.IGNORECASE)


def seed_name(seed):
    return f"{seed.parents[1].name}/{seed.stem}"


def texts_of(target):
    return [seed.read_text() for seed in SEEDS if seed.parents[1].name == target]


@pytest.mark.parametrize(
    "seed", [seed for seed in SEEDS if EXPECTATION.search(seed.read_text())], ids=seed_name
)
def test_the_trace_shows_what_a_seed_expects_in_order(replay, seed):
    result = replay(seed.parents[1].name, seed.read_text())
    assert result.returncode == 0 and "rocefuzz:" not in result.stderr, result.stderr
    lines = iter(result.stdout.splitlines())
    for expected in EXPECTATION.findall(seed.read_text()):
        assert any(expected in line for line in lines), f"no '{expected}' in\n{result.stdout}"


def test_the_seeds_use_every_kind_of_step(schema):
    programs = [schema.parse_text(seed.read_text(), seed.name) for seed in SEEDS]
    used = {step.WhichOneof("action") for program in programs for step in program.steps}
    actions = programs[0].steps[0].DESCRIPTOR.oneofs_by_name["action"]
    assert {field.name for field in actions.fields} - used <= {"plugin"}


@pytest.mark.parametrize("target", TARGETS)
def test_a_replay_gives_the_same_bytes_whatever_ran_before(replay, tmp_path, target):
    programs = texts_of(target)
    first = replay(target, *programs, PCAP=tmp_path / "first.pcap")
    second = replay(target, *programs, PCAP=tmp_path / "second.pcap")
    backwards = replay(target, *reversed(programs))
    if target == "kv":  # A verbs workload's addresses are those of the real heap.
        for result in (first, second, backwards):
            result.stdout = re.sub(r"0x[0-9a-f]{12}\b", "ADDRESS", result.stdout)
    runs = first.stdout.split("- phase end\n")
    assert len(runs) == len(programs) + 1
    assert first.stdout == second.stdout
    assert sorted(runs) == sorted(backwards.stdout.split("- phase end\n"))
    assert (tmp_path / "first.pcap").read_bytes() == (tmp_path / "second.pcap").read_bytes()


@pytest.mark.parametrize("target", ["post_send", "completer", "responder", "cm"])
def test_tshark_finds_each_packet_well_formed(replay, tmp_path, target):
    programs = [text for text in texts_of(target) if not BREAKS_A_PACKET.search(text)]
    trace = replay(target, *programs, PCAP=tmp_path / "all.pcap").stdout
    tshark = ["tshark", "-r", tmp_path / "all.pcap", "--disable-protocol", "rpcordma"]
    sound = "infiniband && !_ws.malformed && !(ip.checksum.status == 0)"
    shown = subprocess.run(
        [*tshark, "-o", "ip.check_checksum:true", "-Y", sound],
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(shown.stdout.splitlines()) == trace.count(" tx ") > 0


def test_each_packet_seed_parses_and_reaches_the_device(replay):
    seeds = sorted(ROOT.glob("corpus/packet/seeds/*.hex"))
    result = replay("packet", *(parse_hex(seed.read_text(), seed.name) for seed in seeds))
    assert result.stdout.count(" a rx ") == len(seeds) > 0
    assert "cm=REQ" in result.stdout and "malformed" not in result.stdout


def test_the_manuals_programs_run(replay):
    manual = (ROOT / "docs" / "programs.md").read_text()
    programs = re.findall(r"```textproto\n(.*?)```", manual, re.DOTALL)
    result = replay("post_send", *programs)
    assert result.stdout.count("- phase settled") == len(programs) > 0, result.stderr
