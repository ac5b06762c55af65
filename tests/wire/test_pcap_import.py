"""The programs of `rocefuzz pcap import` put the captured traffic on the wire again."""

import os
import struct
import subprocess

import packets as p
import pytest

from rocefuzz.captures import importer, reader
from rocefuzz.support import layout, programs

PLAIN = sorted(file.stem for file in p.CAPTURES.glob("*.pcap") if not file.stem.startswith("cm-"))
# The programs allow more retries than this one's QP did.
ENDS_OTHERWISE = "rc-loss-retry-exceeded"
REJ = 0x12


def read_pcap(file):
    """The IP packets of one of the simulator's captures."""
    content, at, packets = file.read_bytes(), 24, []
    link_header = {p.ETHERNET: 14, p.RAW_IP: 0}[struct.unpack_from("<I", content, 20)[0]]
    while at < len(content):
        length = struct.unpack_from("<I", content, at + 8)[0]
        packets.append(content[at + 16 + link_header : at + 16 + length])
        at += 16 + length
    return packets


def transport(ip):
    return ip[28:] if ip[0] >> 4 == 4 else ip[48:]


def outline(packets):
    """Each packet's opcode, Solicited Event bit, pad, PSN and length, and an ACK's syndrome."""
    return [
        (bth[0], bth[1], bth[9:12].hex(), len(bth), bth[12] if bth[0] == p.ACK else None)
        for bth in map(transport, packets)
    ]


def requests(lines):
    return [line for line in lines if not p.READ_FIRST <= line[0] <= p.ATOMIC_ACK]


def responses(lines):
    return [line for line in lines if p.READ_FIRST <= line[0] <= p.ATOMIC_ACK]


@pytest.fixture(scope="module")
def replay(build_dir, tmp_path_factory):
    """Imports a capture, and gives the packets of each program's run by its target."""
    layout.set_prefix(str(build_dir))
    schema = programs.Schema(layout.Build(build_dir).schema())
    runs = {}

    def run(capture):
        if capture in runs:
            return runs[capture]
        folder = tmp_path_factory.mktemp("imported")
        reading = reader.read("list", capture, reader.ROCE_PORT)
        runs[capture] = {}
        for program in importer.write_programs(reading, schema, folder, as_text=False):
            target = program.name.rpartition("-")[0]
            env = {"ROCEFUZZ_PCAP": str(folder / "run.pcap"), "ROCEFUZZ_EXPLAIN": "1"}
            command = [build_dir / "bin" / f"fuzz_{target}", "-detect_leaks=0", program]
            result = subprocess.run(command, capture_output=True, env={**os.environ, **env})
            assert result.returncode == 0 and b"rocefuzz: " not in result.stderr, result.stderr
            runs[capture].setdefault(target, []).extend(read_pcap(folder / "run.pcap"))
        return runs[capture]

    return run


def as_we_answer(name, lines):
    """Linux's responses without its two habits."""
    if name == "rc-loss-read-response":
        lines[4] = (p.READ_FIRST, *lines[4][1:3], lines[4][3] + 4, None)
    if name == "rc-nak-send-too-long":
        lines[0] = (*lines[0][:4], 0x61)
    return lines


@pytest.mark.parametrize("name", [name for name in PLAIN if name != ENDS_OTHERWISE])
def test_the_programs_repeat_a_capture_of_linux(replay, name):
    captured = outline(ip for _, ip in p.linux_capture(name))
    runs = {t: outline(packets) for t, packets in replay(p.CAPTURES / f"{name}.pcap").items()}
    assert set(runs) == {"responder", "post_send"} | (
        {"completer"} if responses(captured) else set()
    )
    for target, lines in runs.items():
        theirs = responses(captured)
        assert requests(lines) == requests(captured), target
        assert responses(lines) == (theirs if target == "completer" else as_we_answer(name, theirs))


def cm_messages(packets):
    """Each one's attribute id, and a REJ's reason."""
    mads = [bth[20:] for bth in map(transport, packets) if bth[5:8] == bytes([0, 0, 1])]
    return [(mad[17], mad[35] if mad[17] == REJ else None) for mad in mads]


@pytest.mark.parametrize("name", ["cm-reject-no-listener", "cm-rping", "cm-udaddy-sidr"])
def test_the_programs_repeat_a_handshake_as_server_and_as_client(replay, name):
    captured = cm_messages(ip for _, ip in p.linux_capture(name))
    assert cm_messages(replay(p.CAPTURES / f"{name}.pcap")["cm"]) == 2 * captured


def test_both_directions_of_a_connection_are_imported(replay):
    captured = outline(ip for _, ip in p.linux_capture("cm-rping") if transport(ip)[0] < p.UC)
    assert sorted(outline(replay(p.CAPTURES / "cm-rping.pcap")["responder"])) == sorted(captured)


def test_the_payload_starts_as_it_was_captured(replay):
    captured = transport(p.linux_capture("rc-send-single")[0][1])[12:-4]
    for packets in replay(p.CAPTURES / "rc-send-single.pcap").values():
        assert transport(packets[0])[12:-4] == captured


def test_scapy_agrees_with_the_icrc_of_each_ipv4_packet_that_we_send(replay):
    from scapy.contrib.roce import BTH
    from scapy.layers.inet import IP

    runs = [replay(p.CAPTURES / f"{name}.pcap") for name in PLAIN if "ipv6" not in name]
    sent = [ip for run in runs for ip in run["post_send"]]
    assert len(sent) > 100
    assert [IP(ip)[BTH].compute_icrc(b"") for ip in sent] == [ip[-4:] for ip in sent]


def test_a_partial_capture_still_gives_programs(replay, tmp_path):
    one_way = [frame for frame in p.linux_capture("ipv6-rc-mixed")[1:] if frame[1][23] == 1]
    (tmp_path / "part.pcap").write_bytes(p.pcap(one_way, snap=128))
    for packets in replay(tmp_path / "part.pcap").values():
        assert [line[0] for line in requests(outline(packets))] == [
            *(p.SEND_FIRST, p.SEND_LAST, p.WRITE_FIRST, p.WRITE_MIDDLE, p.WRITE_LAST),
            *(p.READ, p.FETCH_ADD),
        ]


def test_the_command_lists_programs_that_repro_runs(rocefuzz, tmp_path):
    (tmp_path / "in.pcapng").write_bytes(p.pcapng(p.linux_capture("rc-rnr-retry")))
    result = rocefuzz("pcap", "import", "in.pcapng", "-o", "seeds", "--text", cwd=tmp_path)
    assert result.returncode == 0
    listed = sorted(tmp_path / line for line in result.stdout.splitlines())
    assert listed == sorted((tmp_path / "seeds").iterdir())
    assert "RNR_NAK" in listed[0].read_text()
    assert rocefuzz("repro", tmp_path / "seeds").returncode == 0


@pytest.mark.parametrize(
    "content, cause",
    [
        (p.pcap(p.linux_capture("rc-send-multi"))[:-9], "cut off after frame 4"),
        (b"GIF89a" + bytes(40), "not a pcap or pcapng file"),
        (p.pcap(p.timed([p.ack(1, 1)])), "it holds no whole request"),
    ],
    ids=["cut off", "foreign", "only responses"],
)
def test_a_useless_file_gets_its_cause_and_leaves_nothing(rocefuzz, tmp_path, content, cause):
    (tmp_path / "in.pcap").write_bytes(content)
    result = rocefuzz("pcap", "import", tmp_path / "in.pcap", "-o", tmp_path / "seeds")
    assert result.returncode == 2
    assert cause in result.stderr
    assert not (tmp_path / "seeds").exists()


def test_the_packets_that_are_left_out_are_counted(rocefuzz, tmp_path):
    datagram = p.send(1).but(opcode=p.UD | p.SEND_ONLY, headers=bytes(8))
    packets = [*[datagram] * 1030, datagram.but(qp=0x13, payload=b"late"), p.Packet(0x18, 1)]
    (tmp_path / "in.pcap").write_bytes(p.pcap(p.timed(packets)))
    result = rocefuzz("pcap", "import", "in.pcap", "-o", "seeds", "--text", cwd=tmp_path)
    assert result.returncode == 0
    assert "6 packets left out: a program is made of the first 1,024" in result.stderr
    assert "1 packet left out: malformed, of an unknown opcode" in result.stderr
    assert any('"late"' in file.read_text() for file in (tmp_path / "seeds").iterdir())
