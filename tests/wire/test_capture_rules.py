"""Each rule on captures finds its fault, and none takes loss or a partial view for a fault."""

import random

import packets as p
import pytest
from packets import MTU, ack, atomic_ack, fetch_add, read, read_response, send, write

FIRST, MIDDLE = send(1, MTU, p.SEND_FIRST), send(2, MTU, p.SEND_MIDDLE)
RNR_82_MS = p.RNR | 26
EXCHANGE = [send(1), ack(1, 1)]
READ_START = read_response(p.READ_FIRST, 2, MTU, 2)

FAULTS = {
    "unknown-opcode": [send(1).but(opcode=0x18)],
    "unknown-opcode/read on UC": [read(1, 8).but(opcode=p.UC | p.READ)],
    "malformed": [p.Packet(p.WRITE_ONLY, 1, bytes(12))],
    "padding": [send(1).but(pad=0)],
    "payload-length/short first": [send(1, 1000, p.SEND_FIRST)],
    "payload-length/two MTUs": [FIRST, send(2, 512, p.SEND_MIDDLE)],
    "payload-length/long last": [FIRST, send(2, MTU + 4, p.SEND_LAST)],
    "payload-length/empty last": [FIRST, send(2, 0, p.SEND_LAST)],
    "payload-length/data in an ACK": [send(1), ack(1, 1).but(payload=b"data")],
    "dma-length/only": [write(1, 60, 64)],
    "dma-length/sum": [write(1, MTU, 1500, p.WRITE_FIRST), send(2, 400, p.WRITE_LAST)],
    "dma-length/huge": [read(1, 2**31 + 1)],
    "header-bits/version": [send(1).but(flags=1)],
    "header-bits/solicited first": [FIRST.but(flags=0x80)],
    "header-bits/solicited write": [write(1, 8, 8).but(flags=0x80)],
    "header-bits/reserved": [send(1).but(ack_request=0x81)],
    "syndrome/reserved": [send(1), ack(1, 0, 0x40)],
    "syndrome/NAK with data": [read(1, 0), ack(1, 0, p.ACCESS_NAK, p.READ_ONLY)],
    "addressing/P_Key": [send(1).but(pkey=0x8000)],
    "addressing/P_Key changes": [send(1), send(2).but(pkey=0x8001)],
    "addressing/transport changes": [send(1), send(2).but(opcode=p.UC | p.SEND_ONLY)],
    "rnr-delay/long": [send(1), ack(1, 0, p.RNR), send(1).but(delay_us=90000)],
    "addressing/RC multicast": [send(1).but(destination="239.1.1.1")],
    "opcode-order/no first": [send(1), MIDDLE],
    "opcode-order/no last": [FIRST, send(2)],
    "opcode-order/mixed": [FIRST, send(2, 8, p.WRITE_LAST)],
    "opcode-order/UC": [FIRST.but(opcode=p.UC), send(2).but(opcode=p.UC | p.SEND_ONLY)],
    "psn-order/by IP ID": [send(1), send(3), ack(3, 70)],
    "psn-order/by MSN": [x.but(ip_id=0) for x in (*EXCHANGE, send(3), ack(3, 2))],
    "retry-differs/payload": [send(1), send(1).but(payload=bytes(61))],
    "retry-differs/opcode": [send(1), write(1, 61, 61)],
    "retry-differs/operand": [fetch_add(1), fetch_add(1, add=2)],
    "retry-differs/inside a READ": [read(1, 9000), send(2)],
    "read-retry-range/address": [*EXCHANGE, read(2, 3000), READ_START, read(3, 3000 - MTU)],
    "read-retry-range/length": [*EXCHANGE, read(2, 3000), READ_START, read(3, 3000, 0x1400)],
    "retry-count": [*EXCHANGE, *[send(2).but(delay_us=70000)] * 9],
    "rnr-delay": [send(1), ack(1, 0, RNR_82_MS), send(1).but(delay_us=40000)],
    "ack-unsent/at the end": [send(1), ack(2, 1)],
    "ack-unsent/early": [send(1), ack(1, 501), send(2), ack(3, 502), send(3), ack(3, 503)],
    "nak-psn": [send(1), send(2), send(3), ack(2, 2), ack(1, 2, p.SEQUENCE_NAK)],
    "nak-repeated": [send(1), send(2), send(3), *[ack(1, 0, p.SEQUENCE_NAK)] * 2],
    "after-fatal-nak": [send(1), send(2), ack(1, 0, p.ACCESS_NAK), ack(2, 2)],
    "response-kind/data for a SEND": [send(1), read_response(p.READ_ONLY, 1, 61, 1)],
    "response-kind/ACK for an atomic": [fetch_add(1), ack(1, 1)],
    "read-response-order": [*EXCHANGE, read(2, 3000), read_response(p.READ_MIDDLE, 2, MTU, 2)],
    "read-response-order/ends early": [
        *EXCHANGE,
        read(2, 3000),
        READ_START,
        read_response(p.READ_LAST, 3, MTU, 2),
    ],
    "read-response-length": [read(1, 61), read_response(p.READ_ONLY, 1, 64, 1)],
    "atomic-replay": [fetch_add(1), atomic_ack(1, 1, 5), fetch_add(1), atomic_ack(1, 1, 6)],
    "msn/stands still": [*EXCHANGE, send(2), ack(2, 1)],
    "msn/jumps": [send(1), ack(1, 70), send(2), ack(2, 72)],
    "msn/falls": [send(1), ack(1, 70), send(2), ack(2, 69)],
    "bad-request-accepted": [fetch_add(1, 0x1004), atomic_ack(1, 1, 0)],
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_breaks_its_rule(judge, case):
    assert judge(p.pcap(p.timed(FAULTS[case])))["finding"] == {"wire-" + case.split("/")[0]}


def patched(frames, index, offset, seal=True):
    time, ip = frames[index]
    ip = ip[:offset] + bytes([ip[offset] ^ 1]) + ip[offset + 1 :]
    return [*frames[:index], (time, p.sealed(ip) if seal else ip), *frames[index + 1 :]]


MAD = 48
REQ, REP, RTU, FIRST_SEND, DREQ, DREP = 0, 1, 2, 3, 27, 28


@pytest.mark.parametrize(
    "index, offset, seal, rule",
    [
        (FIRST_SEND, 45, False, "icrc"),
        (FIRST_SEND, 11, False, "ip-header"),
        (FIRST_SEND, 25, True, "malformed"),
        (REQ, MAD + 2, True, "cm-format"),
        (REQ, MAD - 5, True, "cm-format"),
        (REP, MAD + 15, True, "cm-answer"),
        (REP, MAD + 31, True, "cm-answer"),
        (RTU, MAD + 27, True, "cm-answer"),
        (DREQ, MAD + 34, True, "cm-answer"),
        (DREP, MAD + 31, True, "cm-answer"),
        (REP, MAD + 45, True, "psn-order"),
    ],
)
def test_one_wrong_bit_in_a_connection_is_found(judge, index, offset, seal, rule):
    frames = patched(p.linux_capture("cm-rping"), index, offset, seal)
    assert "wire-" + rule in judge(p.pcap(frames))["finding"]


@pytest.mark.parametrize(
    "tries, seconds, findings", [(16, 4.1, set()), (17, 4.3, {"wire-cm-retry"}), (2, 1, None)]
)
def test_a_req_is_retried_as_it_announces(judge, tries, seconds, findings):
    request = p.linux_capture("cm-rping")[REQ][1]
    frames = [(int(n * seconds * 1e6), request) for n in range(tries)]
    assert judge(p.pcap(frames))["finding"] == ({"wire-cm-retry"} if findings is None else findings)


HARMLESS = {
    "credits, ECN and a CNP": [
        send(1).but(tos=0x6B, flags=0x40, ack_request=0x80),
        ack(0, 0).but(opcode=p.CNP, headers=bytes(16), congestion=0x40),
        ack(1, 9, 0x0A),
    ],
    "a PSN and an MSN that wrap": [send(-1), ack(-1, -1), send(0), ack(0, 0), send(1), ack(1, 1)],
    "loss before the capture point": [
        *[FIRST, None, send(3, 8, p.SEND_LAST), ack(2, 0, p.SEQUENCE_NAK)],
        *[MIDDLE, send(3, 8, p.SEND_LAST), ack(3, 1)],
    ],
    "a request that the capture dropped": [*EXCHANGE, None, ack(2, 2), send(3), ack(3, 3)],
    "a last request that the capture dropped": [*EXCHANGE, None, ack(2, 2)],
    "reordered requests": [send(1), send(3).but(ip_id=3), send(2).but(ip_id=2), ack(3, 3)],
    "a start among retries": [send(5), ack(9, 40), send(10), ack(10, 41)],
    "a lost RNR NAK": [send(1), ack(1, 0, p.RNR), send(1).but(delay_us=67200)],
    "an RNR NAK beyond a lost response": [
        *[read(1, 8), send(2), read_response(p.READ_ONLY, 1, 8, 1), ack(2, 1, RNR_82_MS)],
        *[read(1, 8), send(2)],
    ],
    "a start at a retried READ": [read(7, 8), ack(7, 30)],
    "endless RNR retries, one way": [send(1).but(delay_us=700)] * 20,
    "a READ retried in parts": [
        *[*EXCHANGE, read(2, 3000), READ_START, read(3, MTU, 0x1400)],
        read_response(p.READ_ONLY, 3, MTU, 2),
    ],
    "READs with no MTU in sight": [read(1, 4000), read(17, 4000, 0x9000), read(5, 2976, 0x1400)],
    "FLUSH and ATOMIC WRITE": [
        p.Packet(p.FLUSH, 1, bytes([0, 0, 0, 1]) + p.reth(64)),
        read_response(p.READ_ONLY, 1, 0, 1),
        write(2, 8, 8, p.ATOMIC_WRITE),
        read_response(p.READ_ONLY, 2, 0, 2),
    ],
    "XRC": [send(1).but(opcode=p.XRC | p.SEND_ONLY, headers=bytes(4)), ack(1, 1, 0, p.XRC | p.ACK)],
    "a QP that is connected again": [*EXCHANGE, send(1, 9).but(delay_us=20 * 10**6), ack(1, 1)],
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_a_correct_network_shows_is_no_finding(judge, case):
    assert judge(p.pcap(p.timed(HARMLESS[case])))["finding"] == set()


def many_connections(same_psn, same_port, wrong_msn_on=None):
    """Twenty connections in lock step."""
    chance = random.Random(1)
    starts = [0 if same_psn else chance.randrange(2**24) for _ in range(20)]
    for step in range(4):
        for n, start in enumerate(starts):
            port = 0xC000 if same_port else 0xC000 + n
            kind = (
                [read(start + step, 8), read_response(p.READ_ONLY, start + step, 8, step + 1)]
                if n % 2
                else [send(start + step), ack(start + step, step + 1 + (wrong_msn_on == (n, step)))]
            )
            yield from (x.but(qp=x.qp + 2 * n, port=port) for x in kind)


@pytest.mark.parametrize("same_psn, same_port", [(True, False), (False, True)])
def test_many_connections_are_told_apart(judge, same_psn, same_port):
    clean = judge(p.pcap(p.timed(many_connections(same_psn, same_port))))
    assert clean["finding"] == clean["unjudged"] == set()
    faulty = judge(p.pcap(p.timed(many_connections(same_psn, same_port, (6, 2)))))
    assert faulty["finding"] == {"wire-msn"}


def test_connections_that_cannot_be_told_apart_are_not_judged(judge):
    verdict = judge(p.pcap(p.timed(many_connections(True, True))))
    assert verdict["finding"] == set()
    assert "no-request" in verdict["unjudged"]


LINUX = sorted(file.stem for file in p.CAPTURES.glob("*.pcap"))
HABITS = {
    "rc-loss-read-response": {"rxe-read-resumes-in-middle"},
    "rc-nak-send-too-long": {"rxe-send-too-long-nak"},
    "ipv6-rc-mixed": {"rxe-flow-label-zero"},
    "ipv6-ud-send": {"rxe-flow-label-zero"},
}


@pytest.mark.parametrize("name", LINUX)
def test_linux_shows_only_its_known_habits(judge, name):
    verdict = judge(p.pcap(p.linux_capture(name)))
    assert verdict["finding"] == set()
    assert verdict["note"] == HABITS.get(name, set())
    assert verdict["unjudged"] == ({"no-responses"} if name == "rc-loss-retry-exceeded" else set())


def source_of(ip):
    return ip[12:16] if ip[0] >> 4 == 4 else ip[8:24]


@pytest.mark.parametrize("name", [n for n in LINUX if n.startswith(("cm", "ipv6", "rc-loss"))])
def test_a_partial_view_of_linux_is_no_finding(judge, name):
    frames = p.linux_capture(name)
    views = [p.pcap(frames[start:]) for start in range(1, len(frames))]
    views += [p.pcap(frames, snap=snap) for snap in (54, 64, 80, 128)]
    views.append(p.pcap([frame for frame in frames for _ in range(2)]))
    for host in {source_of(ip) for _, ip in frames}:
        views.append(p.pcap([frame for frame in frames if source_of(frame[1]) == host]))
    assert [judge(view)["finding"] for view in views] == [set()] * len(views)


def test_all_of_linux_in_one_capture_is_no_finding(judge):
    frames = sorted(frame for name in LINUX for frame in p.linux_capture(name))
    verdict = judge(p.pcap(frames))
    assert verdict["finding"] == set()
    assert verdict["unjudged"] == {"no-responses"}
