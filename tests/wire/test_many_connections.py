"""Captures of thousands of connections are judged as fully as those of one."""

import random
import struct

import packets as p
import pytest

COUNT = 2100  # More than a search for a partner looks at, and 4,200 CM messages in two steps.
FAULTY = 1234
CM_QKEY = 0x80010000
REQ, REP, RTU, DREQ, DREP = 0x10, 0x13, 0x14, 0x15, 0x16

#: The first PSN of connection n, its two source ports, and the pause before it.
SHAPES = {
    "by port": lambda n, psn: (0, 0xC000 + n, 0xC000 + n, 10),
    "by PSN": lambda n, psn: (psn, 0xC000, 0xC000, 10),
    "by PSN, with a port for each direction": lambda n, psn: (psn, 0xC000 + n, 0xF000 - n, 10),
    "by time": lambda n, psn: (0, 0xC001, 0xC002, 3 * 10**6),
    "by PSNs that wrap": lambda n, psn: ((n - FAULTY) * 40 - 1, 0xC000, 0xC000, 10),
}


def connections(shape):
    psns = random.Random(1).sample(range(0, 2**24, 64), COUNT)
    for n in range(COUNT):
        psn, port, other_port, pause = SHAPES[shape](n, psns[n])
        for step in range(2):
            request = p.Packet(p.SEND_ONLY, psn + step, qp=0x100 + n, port=port)
            yield request.but(delay_us=10 if step else pause)
            msn = step + 1 + (step and n == FAULTY)
            yield p.ack(psn + step, msn).but(qp=0x100 + n, port=other_port)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_of_many_connections_finds_its_other_direction(judge, shape):
    verdict = judge(p.pcap(p.timed(connections(shape))))
    assert verdict["finding"] == {"wire-msn"} and verdict["unjudged"] == set()


def cm_message(kind, n, from_client, fields=b""):
    ids = (0x10000 + n, 0 if kind == REQ else 0x20000 + n)
    body = struct.pack(">II", *(ids if from_client else reversed(ids))) + fields
    mad = struct.pack(">4BIQH6x", 1, 7, 2, 3, 0, n + (kind >= DREQ) * 2**32, kind) + body
    deth = struct.pack(">II", CM_QKEY, 1)
    packet = p.Packet(p.UD | p.SEND_ONLY, 0, deth, mad.ljust(256, b"\0"), qp=1)
    return packet if from_client else packet.but(source=p.B, destination=p.A)


def handshakes_in_bursts(count, misnamed):
    """All connections take each step before any takes the next."""
    qps = [struct.pack(">I", (0x100 + n) << 8) for n in range(count + 1)]
    mtu_1024 = bytes(14) + b"\x30"
    yield from (cm_message(REQ, n, True, bytes(24) + qps[n] + mtu_1024) for n in range(count))
    yield from (cm_message(REP, n, False, bytes(4) + qps[n]) for n in range(count))
    yield from (cm_message(RTU, n, True) for n in range(count))
    yield from (cm_message(DREQ, n, True, qps[n + (n == misnamed)]) for n in range(count))
    yield from (cm_message(DREP, n, False) for n in range(count))


def test_a_cm_message_is_judged_however_long_ago_its_handshake_was(judge):
    verdict = judge(p.pcap(p.timed(handshakes_in_bursts(COUNT, misnamed=0))))
    assert verdict["finding"] == {"wire-cm-answer"} and verdict["unjudged"] == set()


def test_many_sound_handshakes_give_no_finding(judge):
    verdict = judge(p.pcap(p.timed(handshakes_in_bursts(200, misnamed=None))))
    assert verdict["finding"] == verdict["unjudged"] == set()
