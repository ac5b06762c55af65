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


def acknowledged(requests):
    return [packet for n, request in enumerate(requests, 1) for packet in (request, p.ack(n, n))]


def test_a_reserved_bit_outside_the_icrc_is_a_note_that_names_it(check):
    sends = [p.send(n).but(congestion=0x10 if n < 4 else 0x51) for n in range(1, 5)]
    result = check(p.pcap(p.timed(acknowledged(sends))))
    assert result.returncode == 0
    assert [line.split(" of BTH byte 4")[0] for line in result.stdout.splitlines()[:-1]] == [
        "note: masked-reserved-bit (1 packet, from frame 7): reserved bit 0x01",
        "note: masked-reserved-bit (4 packets, from frame 1): reserved bit 0x10",
    ]


def with_wrong_icrc(frames):
    return [(time, ip[:-1] + bytes([ip[-1] ^ 1])) for time, ip in frames]


SENDS = [p.send(n, 61 + 4 * n) for n in range(1, 201)]
DATAGRAM = p.send(1).but(opcode=p.UD | p.SEND_ONLY, headers=bytes([0, 0, 0, 1, 0x0C, 0, 0, 9]))


@pytest.mark.parametrize(
    "frames, words",
    [
        (p.timed(x.but(ack_request=0x82) for x in SENDS), "reserved bit 0x02 of BTH byte 8 is"),
        (p.timed([DATAGRAM] * 200), "reserved bits 0x0c of DETH byte 4 are"),
        (p.timed(x.but(flags=2) for x in SENDS), "transport version 2"),
        (p.timed(x.but(pkey=0x8000) for x in SENDS), "P_Key 0x8000"),
        (p.timed(x.but(pad=0) for x in SENDS), "not whole words"),
        (with_wrong_icrc(p.timed(SENDS)), "the ICRC is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_habit_of_a_flow_is_said_once(check, frames, words):
    result = check(p.pcap(frames))
    (line,) = [line for line in result.stdout.splitlines() if line.startswith("frame")]
    assert result.returncode == 1 and words in line
    assert line.endswith("(200 packets of this flow: frames 1, 2, 3, 4, 5, ...)")


def test_a_habit_hides_no_other_fault_and_no_other_flow(check):
    habit = [x.but(ack_request=1) for x in SENDS]
    habit[150] = habit[150].but(ack_request=4)
    habit += [p.send(1).but(ack_request=1, qp=0x100 + n) for n in range(120)]
    habit.append(p.send(1).but(flags=1, qp=0x99))
    verdict = json.loads(check(p.pcap(p.timed(habit)), "--json").stdout)
    listed = [(finding["frame"], finding["packets"]) for finding in verdict["findings"]]
    assert listed == [(1, 199), (151, 1), *((201 + n, 1) for n in range(99)), (321, 1)]
    assert verdict["findings"][0]["frames"] == list(range(1, 101))
    assert verdict["finding_count"] == len(habit)
    assert "and 21 more of the same faults" in check(p.pcap(p.timed(habit))).stdout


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
