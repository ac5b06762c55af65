"""What happens to a log on its way to triage. None of it may change a report's bucket."""

import base64
import bz2
import gzip
import html
import json
import lzma
import quopri
import re
import textwrap

import zstandard

NOISE = [
    "#4096\tNEW    cov: 1203 ft: 4410 corp: 87/9kb lim: 43 exec/s: 2048 rss: 61Mb",
    "#2\tINITED cov: 3 ft: 3 corp: 1/1b exec/s: 0 rss: 30Mb",
    "eth0: link is up, 10 Gbps (queues=4)",
    "[worker 3] panic: runtime error: not a sanitizer's",
    "make[2]: Leaving directory '/src/build'",
    "server.c:88: connection 7 accepted from 192.0.2.7",
]


def each_line(change):
    def form(text):
        return "".join(change(n, line) + "\n" for n, line in enumerate(text.splitlines()))

    return form


def prefixed(prefix):
    return each_line(lambda _, line: prefix + line)


def wrapped(width):
    return each_line(lambda _, line: textwrap.fill(line, width, break_long_words=False))


def folded(width):
    return each_line(
        lambda _, line: "\n".join(line[i : i + width] for i in range(0, len(line), width))
    )


def coloured(text):
    return re.sub(r"ERROR|BUG|WARNING|runtime error|#\d+", "\x1b[1m\x1b[31m\\g<0>\x1b[0m", text)


def in_a_diff(mark):
    head = "diff --git a/NOTES b/NOTES\n--- a/NOTES\n+++ b/NOTES\n@@ -0,0 +1,40 @@\n"
    return lambda text: head + prefixed(mark)(text)


def mail(encoding, encode):
    head = f"Subject: a crash\nContent-Transfer-Encoding: {encoding}\n\n"
    return lambda text: head + encode(text.encode()).decode()


def with_stray_bytes(text):
    data = text.encode()
    return b"\xff\xc0\0\x81".join(data[i : i + 37] for i in range(0, len(data), 37))


#: Forms that add lines. They come first: nothing can mend a frame that noise has split.
SURROUNDINGS = {
    "interleaved": each_line(lambda n, line: f"{line}\n{NOISE[n % len(NOISE)]}"),
    "amid-prose": lambda text: f"Hello,\n\nwe saw this last night:\n\n{text}\nAny idea?\n",
    "double-spaced": each_line(lambda _, line: line + "\n"),
    "unindented": each_line(lambda _, line: line.strip()),
    "coloured": coloured,
}
STAMPS = {
    "dmesg": each_line(lambda n, line: f"[{28 + n / 1000:12.6f}] {line}"),
    "dmesg-caller": each_line(lambda n, line: f"<4>[{28 + n / 1000:12.6f}][ T1080] {line}"),
    "dmesg-date": prefixed("[Thu Mar  1 22:00:07 2018] "),
    "syslog": prefixed("Mar  1 22:00:07 node-7 kernel: "),
    "journal": prefixed("2024-03-01T22:00:07+0100 node-7 fuzz[812]: "),
    "github": prefixed("2024-03-01T22:00:07.1234567Z "),
    "jenkins": prefixed("[2024-03-01T22:00:07.123Z] "),
    "clock": prefixed("22:00:07 "),
}
MARKS = {
    "quoted": prefixed("> "),
    "quoted-thrice": prefixed(">> > "),
    "added": in_a_diff("+"),
    "removed": in_a_diff("-"),
    "quoted-diff": prefixed("> +"),
}
LAYOUTS = {
    "wrapped-72": wrapped(72),
    "wrapped-40": wrapped(40),
    "flattened": lambda text: text.replace("\n", " "),
    "squeezed": lambda text: " ".join(text.split()) + "\n",
}
#: Forms that are tried on their own.
OTHERS = {
    "folded-60": folded(60),
    "folded-80": folded(80),
    "folded-and-quoted": lambda text: prefixed("> ")(folded(72)(text)),
    "compose": prefixed("fuzzer-1  | "),
    "cloud-build": prefixed('Step #4 - "fuzz": '),
    "buildkit": prefixed("#12 34.56 "),
    "ctest": prefixed("17: "),
    "line-numbers": each_line(lambda n, line: f"{n + 1:4}: {line}"),
    "log-levels": each_line(lambda _, line: f"[{'ERROR' if 'ERROR' in line else 'INFO'}] {line}"),
    "pytest": prefixed("E       "),
    "comment": prefixed(" * "),
    "json-string": json.dumps,
    "json-lines": each_line(lambda _, line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "html": lambda text: "<pre>" + html.escape(prefixed("> ")(text)) + "</pre>",
    "cat-v": lambda text: coloured(text).replace("\x1b", "^["),
    "rsyslog": lambda text: text.replace("\n", "#012"),
    "no-break-spaces": lambda text: text.replace(" ", "\xa0"),
    "carriage-returns": lambda text: text.replace("\n", "\r"),
    "quoted-printable": mail("quoted-printable", quopri.encodestring),
    "base64": mail("base64", base64.encodebytes),
}
ENCODINGS = {
    "utf-8": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-16-appended": lambda text: b"odd start\n." + text.encode("utf-16"),
    "utf-32": lambda text: text.encode("utf-32"),
    "stray-bytes": with_stray_bytes,
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "zstd": lambda text: zstandard.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode(), 1),
}
TEXT_FORMS = {**SURROUNDINGS, **STAMPS, **MARKS, **LAYOUTS, **OTHERS}
