"""The table, JSON, SARIF and the page say the same, and log text stays text in each."""

import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from samples import LOGS, asan, buckets

from rocefuzz.render import ladder, render_html, render_json, render_sarif, render_table
from rocefuzz.reports import Frame, Member, Note, Report, Status, Triage, group

TRACE = """\
0.000000000 a post qp=0x11 SEND
0.000000000 a tx 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY psn=0x100
0.000001000 a lost 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY psn=0x100
0.004000000 a tx 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY psn=0x100
0.004001000 b rx 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY psn=0x100
0.004001000 b tx 192.0.2.2 > 192.0.2.1 RC_ACKNOWLEDGE psn=0x100
"""
MARKUP = '</pre></title></svg><script>alert(1)</script><img src=x onerror="alert(1)">'
CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\udcff"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def triage():
    found = buckets(asan("parse", "receive", "poll", access="WRITE"), LOGS["libfuzzer-rss-limit"])
    flaky = replace(found[0].members[0], path="crash-1", status=Status.FLAKY)
    found[0].members += [flaky, replace(flaky, program="steps { run {} }", trace=TRACE)]
    found[1].state, found[1].muted = "known", True
    return Triage(found, [Note("notes.txt", "no report")])


def everywhere(text):
    """A triage that has `text` in each place that a log, an input or a file name can reach."""
    report = Report(text, text, (Frame(text, text, 1), Frame(text + "2")), detail=text, text=text)
    trace = f"0.1 {text} tx {text} > {text} {text}\n0.2 a {text}\n0.3 a tx a > b {text}"
    member = Member(report, text, target=text, reproduce=text, program=text, trace=trace)
    return Triage(group([member]), [Note(text, text)])


def test_the_table_has_each_bucket_and_each_file_without_a_report(triage):
    table = render_table(triage)
    assert f"{triage.buckets[0].id}   high" in table
    assert "heap-buffer-overflow write in parse (flaky: 2)" in table
    assert "parse < receive < poll" in table
    assert "out-of-memory (known, muted)" in table
    assert table.endswith("notes.txt: no report\n2 buckets from 4 reports\n")


def test_the_table_fits_a_narrow_terminal(triage):
    assert max(map(len, render_table(triage, width=60).splitlines())) <= 60


def test_the_table_has_colours_only_when_asked(triage):
    assert "\x1b[" in render_table(triage, color=True)
    assert "\x1b" not in render_table(triage)


def test_json_has_the_buckets_with_all_their_members(triage):
    document = json.loads(render_json(triage))
    first = document["buckets"][0]
    assert (first["id"], first["kind"]) == (triage.buckets[0].id, "heap-buffer-overflow")
    assert first["frames"] == ["parse", "receive", "poll"]
    assert [member["status"] for member in first["reports"]] == ["logged", "flaky", "flaky"]
    assert document["unbucketed"] == [{"path": "notes.txt", "reason": "no report"}]


def test_the_page_has_the_stack_the_program_and_the_ladder_and_loads_nothing(triage):
    page = Page(render_html(triage))
    assert all(text in page.text for text in ("/src/receive.c:11", "steps { run {} }", "RC_ACK"))
    assert "svg" in page.tags and not page.tags & {"script", "link", "img"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))


def test_no_buckets_is_a_result_too():
    assert render_table(Triage()) == "No reports found\n"
    assert "No reports found" in render_html(Triage())
    assert json.loads(render_json(Triage()))["buckets"] == []
    assert json.loads(render_sarif(Triage()))["runs"][0]["results"] == []


def test_markup_in_a_log_stays_text_on_the_page():
    page = Page(render_html(everywhere(MARKUP)))
    assert MARKUP in page.text
    assert not page.tags & {"script", "img"}
    assert "onerror" not in dict(page.attributes)


def test_markup_in_a_log_stays_text_in_the_table():
    assert "[bold red]x[/] :smile:" in render_table(everywhere("[bold red]x[/] :smile:"))


@pytest.mark.parametrize("render", [render_table, render_json, render_sarif, render_html])
def test_control_characters_are_spelled_out(render):
    assert render(everywhere(CONTROLS)).replace("\n", "").isprintable()


def test_the_ladder_draws_each_packet_once_with_its_fate():
    diagram = ladder.lay_out(TRACE)
    a, b = (rail.x for rail in diagram.rails)
    assert [(row.fate, row.x, row.to) for row in diagram.rows] == [
        ("note", a, a),
        ("lost", a, b),
        ("delivered", a, b),
        ("sent", b, a),
    ]


def test_the_ladder_shows_that_a_packet_was_overtaken():
    trace = "".join(
        f"0.1 {event} 192.0.2.1 > 192.0.2.2 {name}\n"
        for event, name in (("a tx", "ONE"), ("a tx", "TWO"), ("b rx", "TWO"), ("b rx", "ONE"))
    )
    assert [row.label for row in ladder.lay_out(trace).rows] == ["ONE", "TWO", "rx ONE"]


def test_the_ladder_of_a_long_run_keeps_the_end():
    diagram = ladder.lay_out("".join(f"0.1 a timer {n}\n" for n in range(ladder.ROWS + 7)))
    assert (diagram.omitted, diagram.rows[-1].label) == (7, f"timer {ladder.ROWS + 6}")


def test_the_ladder_starts_with_the_program_and_aims_an_undelivered_packet_at_its_node():
    diagram = ladder.lay_out(
        "0.0 b call pd_alloc #1\n0.0 - phase program\n0.0 - step 0 post_send\n"
        "0.0 a tx 192.0.2.1 > 192.0.2.2 RC_SEND_ONLY\n"
    )
    assert [rail.name for rail in diagram.rails] == ["a", "b"]
    assert [row.label for row in diagram.rows] == ["step 0 post_send", "RC_SEND_ONLY"]
