"""`rocefuzz pcap check` as its user sees it."""

import gzip
import json

import packets as p
import pytest

RPING = p.linux_capture("cm-rping")
FAULTY = p.timed([p.send(1), p.ack(1, 1), p.send(2, p.MTU, p.SEND_MIDDLE)])
DNS = [(0, RPING[0][1][:22] + bytes([0, 53]) + RPING[0][1][24:])]


@pytest.fixture
def check(rocefuzz, tmp_path):
    def run(content, *options):
        (tmp_path / "in.pcap").write_bytes(content)
        return rocefuzz("pcap", "check", tmp_path / "in.pcap", *options)

    return run


def test_a_habit_of_linux_is_a_note(rocefuzz):
    result = rocefuzz("pcap", "check", p.CAPTURES / "rc-loss-read-response.pcap")
    assert result.returncode == 0
    assert "note: rxe-read-resumes-in-middle (1 packet, from frame 7)" in result.stdout
    assert "9 judged fully" in result.stdout


def test_a_finding_names_its_frame_among_other_traffic(check):
    result = check(p.pcap(DNS + FAULTY))
    assert result.returncode == 1
    assert result.stdout.startswith("frame 4: wire-opcode-order: RC_SEND_MIDDLE qp=0x12 psn=0x2")


def test_json_counts_what_was_not_judged(check):
    verdict = json.loads(check(p.pcap(RPING, snap=128), "--json").stdout)
    cut = sum(len(ip) + 14 > 128 for _, ip in RPING)
    assert (verdict["packets"], verdict["partly_judged"], verdict["findings"]) == (29, cut, [])
    assert [(r["name"], r["packets"]) for r in verdict["unjudged"]] == [("payload-cut", cut)]


@pytest.mark.parametrize(
    "content",
    [
        p.pcapng(FAULTY),
        p.pcap(FAULTY, tags=[0x8100]),
        p.pcap(FAULTY, tags=[0x88A8, 0x8100]),
        p.pcap(FAULTY, p.COOKED),
        p.pcap(FAULTY, p.COOKED_V2, tags=[0x8100]),
        p.pcap(FAULTY, p.RAW_IP),
        p.pcap([(time, ip + bytes(6)) for time, ip in FAULTY]),
    ],
    ids=["pcapng", "VLAN", "two VLANs", "cooked", "cooked v2", "raw IP", "link padding"],
)
def test_every_format_is_read(judge, content):
    assert judge(content)["finding"] == {"wire-opcode-order"}


def test_a_capture_may_come_through_a_pipe(rocefuzz):
    assert rocefuzz("pcap", "check", "-", input=p.pcap(FAULTY), text=False).returncode == 1


def test_another_port_can_be_named(check):
    assert "1 RoCEv2 packet " in check(p.pcap(DNS + FAULTY), "--port", "53").stdout


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "the file is empty"),
        (b"This is no capture, though it is long enough for one.", "not a pcap or pcapng file"),
        (gzip.compress(p.pcap(RPING)), "compressed"),
        (p.pcap(RPING)[:10], "cut off in its header"),
        (p.pcap(RPING)[:-5], "cut off after frame 28"),
        (p.pcap([], link=105), "link type 105"),
        (p.pcap([]), "it holds no frames"),
        (p.pcap(DNS), "none of its 1 frames is RoCEv2"),
        (p.pcap(RPING, snap=30), "before their UDP port"),
        (p.pcap(RPING, snap=48), "cut by the snap length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_useless_file_gets_its_cause_and_status_2(check, content, cause):
    result = check(content)
    assert result.returncode == 2
    assert cause in result.stderr
