"""Builds RoCEv2 packets and captures for the tests, with no code of the product."""

import ipaddress
import struct
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

CAPTURES = Path(__file__).resolve().parents[1] / "conformance" / "captures"

SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_LAST_IMM, SEND_ONLY, SEND_ONLY_IMM = range(6)
WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_LAST_IMM, WRITE_ONLY, WRITE_ONLY_IMM = range(6, 12)
READ, READ_FIRST, READ_MIDDLE, READ_LAST, READ_ONLY, ACK, ATOMIC_ACK = range(12, 19)
FETCH_ADD, FLUSH, ATOMIC_WRITE, UC, UD, CNP, XRC = 0x14, 0x1C, 0x1D, 0x20, 0x60, 0x81, 0xA0
NO_CREDITS, RNR, SEQUENCE_NAK, ACCESS_NAK = 0x1F, 0x20, 0x60, 0x62
ETHERNET, RAW_IP, COOKED, COOKED_V2 = 1, 101, 113, 276
MTU = 1024
A, B = "192.0.2.1", "192.0.2.2"


@dataclass(frozen=True)
class Packet:
    opcode: int
    psn: int
    headers: bytes = b""
    payload: bytes = b""
    source: str = A
    destination: str = B
    qp: int = 0x12
    port: int = 0xC123
    flags: int = 0  # Solicited Event, MigReq and the version.
    pad: int = -1
    pkey: int = 0xFFFF
    congestion: int = 0
    ack_request: int = 0
    tos: int = 0
    ip_id: int = -1  # By default each host's packets count up.
    delay_us: int = 10  # After the packet before it.

    def but(self, **changes):
        return replace(self, **changes)

    def to_ip(self):
        pad = -len(self.payload) % 4 if self.pad < 0 else self.pad
        words = (self.congestion << 24 | self.qp, self.ack_request << 24 | self.psn % 2**24)
        bth = struct.pack(">BBHII", self.opcode, self.flags | pad << 4, self.pkey, *words)
        body = bth + self.headers + self.payload + bytes(pad) + bytes(4)
        udp = struct.pack(">HHHH", self.port, 4791, 8 + len(body), 0) + body
        hosts = b"".join(ipaddress.ip_address(h).packed for h in (self.source, self.destination))
        if ":" in self.source:
            return sealed(struct.pack(">IHBB", 0x60012345, len(udp), 17, 64) + hosts + udp)
        fields = (0x45, self.tos, 20 + len(udp), self.ip_id % 2**16, 0x4000, 64, 17, 0)
        return sealed(struct.pack(">BBHHHBBH", *fields) + hosts + udp)


def sealed(ip):
    """The packet with its IPv4 checksum and its ICRC made right."""
    ip = bytearray(ip)
    masked = bytearray(ip[:-4])
    if ip[0] >> 4 == 4:
        ip[10:12] = bytes(2)
        ip[10:12] = struct.pack(">H", -sum(struct.unpack(">10H", ip[:20])) % 0xFFFF)
        variant = (1, 8, 10, 11, 26, 27, 32)
    else:
        masked[0] |= 0xF
        variant = (1, 2, 3, 7, 46, 47, 52)
    for offset in variant:
        masked[offset] = 0xFF
    return bytes(ip[:-4]) + struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def data(length, seed=0):
    return bytes((seed + i) % 251 for i in range(length))


def reth(length, address=0x1000, rkey=0x77):
    return struct.pack(">QII", address, rkey, length)


def send(psn, length=61, opcode=SEND_ONLY):
    return Packet(opcode, psn, payload=data(length, psn))


def write(psn, length, announced, opcode=WRITE_ONLY):
    return Packet(opcode, psn, reth(announced), data(length, psn))


def read(psn, length, address=0x1000):
    return Packet(READ, psn, reth(length, address))


def fetch_add(psn, address=0x1000, add=1):
    return Packet(FETCH_ADD, psn, struct.pack(">QIQQ", address, 0x77, add, 0))


def ack(psn, msn, syndrome=NO_CREDITS, opcode=ACK):
    aeth = struct.pack(">I", syndrome << 24 | msn % 2**24)
    return Packet(opcode, psn, aeth, source=B, destination=A, qp=0x11)


def read_response(opcode, psn, length, msn):
    response = ack(psn, msn, opcode=opcode).but(payload=data(length, psn))
    return response.but(headers=b"") if opcode == READ_MIDDLE else response


def atomic_ack(psn, msn, original):
    response = ack(psn, msn, opcode=ATOMIC_ACK)
    return response.but(headers=response.headers + struct.pack(">Q", original))


def timed(packets):
    """(microseconds, IP packet) for each. None stands for a packet of A that the capture lacks."""
    now, ids, frames = 0, {}, []
    for packet in packets:
        source = packet.source if packet else A
        ids[source] = ids.get(source, 0) + 1
        if packet:
            now += packet.delay_us
            numbered = packet.but(ip_id=ids[source]) if packet.ip_id < 0 else packet
            frames.append((now, numbered.to_ip()))
    return frames


def linux_capture(name):
    """(microseconds, IP packet) for each frame of one of Linux's captures."""
    content, at, frames = (CAPTURES / f"{name}.pcap").read_bytes(), 24, []
    while at < len(content):
        seconds, micros, length, _ = struct.unpack_from("<IIII", content, at)
        frames.append((seconds * 10**6 + micros, content[at + 16 + 14 : at + 16 + length]))
        at += 16 + length
    return frames


def framed(ip, link=ETHERNET, tags=()):
    kinds = [*tags, 0x0800 if ip[0] >> 4 == 4 else 0x86DD]
    first = struct.pack(">H", kinds[0])
    rest = b"".join(struct.pack(">HH", 5, kind) for kind in kinds[1:])
    header = {ETHERNET: bytes(12) + first, COOKED: bytes(14) + first, COOKED_V2: first + bytes(18)}
    return ip if link == RAW_IP else header[link] + rest + ip


def pcap(frames, link=ETHERNET, tags=(), snap=65535):
    content = bytearray(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link))
    for time, ip in frames:
        frame = framed(ip, link, tags)
        content += struct.pack("<IIII", *divmod(time, 10**6), len(frame[:snap]), len(frame))
        content += frame[:snap]
    return bytes(content)


def pcapng(frames):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    content = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    content += block(1, struct.pack("<HHI", ETHERNET, 0, 0))
    for time, ip in frames:
        frame = framed(ip)
        header = struct.pack("<IIIII", 0, *divmod(time, 2**32), len(frame), len(frame))
        content += block(6, header + frame)
    return content
