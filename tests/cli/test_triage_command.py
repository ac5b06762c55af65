"""Triage of crash inputs and logs together."""

import json


def triage(toy, *args, **options):
    result = toy("triage", "--json", *args, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_inputs_and_a_log_of_one_bug_share_a_bucket(toy):
    first = toy.write("night/crash-1", toy.encoded(toy.OVERFLOW))
    toy.program("night/second.txtpb", 9, toy.OVERFLOW)
    toy.write("night/crash-3", toy.encoded(toy.ARM, toy.FIRE))
    toy.write("night/fuzz.log", toy("repro", first).stderr)
    toy.write("night/notes.txt", "Nothing happened.\n")
    toy.write("night/old", toy.encoded(toy.HARMLESS))
    result = triage(toy, "night")
    members = [{report["path"] for report in bucket["reports"]} for bucket in result["buckets"]]
    assert sorted(members, key=len) == [
        {"night/crash-3"},
        {"night/crash-1", "night/second.txtpb", "night/fuzz.log"},
    ]
    assert {note["path"]: note["reason"] for note in result["unbucketed"]} == {
        "night/notes.txt": "no report",
        "night/old": "no longer reproduces",
    }


def test_an_input_that_fails_only_sometimes_is_flaky(toy):
    env = {"TOY_TOGGLE": str(toy.write("toggle", ""))}
    (bucket,) = triage(toy, toy.program("a.txtpb", toy.FLAKY), env=env)["buckets"]
    assert [report["status"] for report in bucket["reports"]] == ["flaky"]


def test_a_log_comes_from_standard_input(toy):
    log = toy("repro", toy.program("a.txtpb", toy.OVERFLOW)).stderr
    (bucket,) = triage(toy, "-", input="." * (17 << 20) + "\n" + log)["buckets"]
    assert bucket["frames"][0] == "toy_overflow"


def test_the_page_has_the_program_and_its_packets_and_is_not_read_back(toy):
    toy.program("night/a.txtpb", toy.OVERFLOW)
    for _ in range(2):
        result = triage(toy, "night", "--html", "night/page.html", "--sarif", "night/a.sarif")
    page = (toy.folder / "night/page.html").read_text()
    assert "then_run: 1" in page and "SEND_ONLY" in page
    assert json.loads((toy.folder / "night/a.sarif").read_text())["version"] == "2.1.0"
    assert [bucket["count"] for bucket in result["buckets"]] == [1]


def test_a_campaigns_folder_gives_its_buckets(toy):
    toy.write("fuzz.log", toy("repro", toy.program("a.txtpb", toy.LEAK)).stderr)
    added = triage(toy, "fuzz.log", toy.program("b.txtpb", toy.OVERFLOW), "--out", "out")
    again = triage(toy, "out")
    assert len(again["buckets"]) == 2
    assert [b["id"] for b in again["buckets"]] == [b["id"] for b in added["buckets"]]


def test_what_cannot_be_read_is_status_2(toy):
    assert toy("triage", "absent").returncode == 2
    result = toy("triage", toy.write("bad.txtpb", "steps {"), toy.program("a.txtpb", toy.OVERFLOW))
    assert result.returncode == 2 and "bad.txtpb:1" in result.stderr
    assert "toy_overflow" in result.stdout
