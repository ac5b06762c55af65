"""Every kind of report is read, in every form that a log takes."""

from dataclasses import asdict

import pytest
from forms import ENCODINGS, TEXT_FORMS, prefixed
from samples import LOGS, SAMPLES, asan, buckets, ids

from rocefuzz.reports import Frame, Report, looks_like_text, read_text, title
from rocefuzz.reports.identity import signature

#: Three lines without a stack cannot show whether the longest was folded or just ended.
TOO_SHORT = {"asan-only-the-summary", "assert-other-libraries"}


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_a_log_gives_the_reports_named_above_it(sample):
    reports = read_text(sample.log)
    assert [title(report) for report in reports] == sample.titles
    assert [signature(report).frames for report in reports] == sample.frames


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_change_of_form_keeps_every_id(form):
    names = [name for name in LOGS if not (form.startswith("folded") and name in TOO_SHORT)]
    changed = {name: ids(TEXT_FORMS[form](LOGS[name])) for name in names}
    assert changed == {name: ids(LOGS[name]) for name in names}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_encoding_keeps_every_id(encoding):
    encoded = {name: ENCODINGS[encoding](log) for name, log in LOGS.items()}
    assert {name: ids(encoded[name]) for name in LOGS} == {n: ids(log) for n, log in LOGS.items()}
    assert all(looks_like_text(data[:4096]) for data in encoded.values())


@pytest.mark.parametrize(
    "data", [bytes.fromhex("08011209706f73745f73656e64220a0a080801100218032004"), bytes(64)]
)
def test_a_binary_input_is_not_taken_for_a_log(data):
    assert not looks_like_text(data)


def test_all_the_logs_in_one_file_give_all_their_reports():
    assert ids("\n".join(LOGS.values())) == [key for log in LOGS.values() for key in ids(log)]


@pytest.mark.parametrize("labels", [("web-1  | ", "db-1   | "), ("[ 1.5][ T41] ", "[ 1.5][  C0] ")])
def test_two_writers_reports_are_read_apart_line_by_line(labels):
    logs = asan("parse", "receive", "poll"), asan("flush", "close_queue", "stop", access="WRITE")
    lines = [prefixed(label)(log).splitlines(keepends=True) for label, log in zip(labels, logs)]
    mixed = "".join(one + other for one, other in zip(*lines))
    assert ids(mixed) == ids(logs[0]) + ids(logs[1])


def test_a_warning_does_not_take_the_trace_of_another_cpu():
    log = (
        "WARNING: CPU: 0 PID: 1 at a.c:1 first+0x1/0x9\n"
        "WARNING: CPU: 1 PID: 2 at b.c:2 second+0x1/0x9\n"
        "RIP: 0010:first+0x1/0x9\nCall Trace:\n caller_of_first+0x1/0x9\n"
    )
    assert [bucket.frames for bucket in buckets(log)] == [("first",), ("second",)]


def test_a_frame_has_its_source_line():
    (report,) = read_text(LOGS["gdb-in-a-patch"])
    assert report.frames[1] == Frame("open_queues", "src/setup.c", 410)


@pytest.mark.parametrize("function", ["close_link", "Link::close(int, bool) const"])
def test_a_frames_path_may_hold_spaces(function):
    (report,) = read_text(asan(f"{function} /home/my new work/link.c:61:9"))
    assert report.frames[0].location == "/home/my new work/link.c:61"


def test_a_reports_text_is_its_own_lines_without_the_quoting():
    log = asan("parse", "main")
    (report,) = read_text(TEXT_FORMS["amid-prose"](prefixed("> [ 1.25] ")(log)))
    assert report.text.splitlines() == [line.strip() for line in log.strip().splitlines()]


def test_a_report_survives_being_stored():
    (report,) = read_text(LOGS["tsan-gcc"])
    assert Report.from_dict(asdict(report)) == report
