"""What a user is told of a finding in their own code, and how they get past it to the next."""

import json
import os
import re
import shlex

import pytest

from rocefuzz.reports import bucket_id, read_text

STEP = 'steps {{ plugin {{ plugin: "workload" operation: "{}" with: "{}" {} }} }}\n'
RECORD = STEP.format("input", "side=client", 'data: "x"')
SERVERS_MISTAKES = ["--allow", "misuse-object-left:lose_channel", "--allow", "memory-leak"]


@pytest.fixture
def run(rocefuzz, build_dir, tmp_path):
    def run(case, command, *words):
        target = ["--target", build_dir / "tests" / "bin" / "fuzz_cases"]
        target = [] if "--target" in words else target
        env = dict(os.environ, VERBS_CASE=case)
        return rocefuzz(command, *target, *words, cwd=tmp_path, env=env)

    return run


@pytest.fixture
def repro(run, tmp_path):
    def repro(case, *flags, steps=""):
        (tmp_path / "a.txtpb").write_text(f"version: 1\n{steps}")
        return run(case, "repro", "a.txtpb", *flags)

    return repro


def first_screen(done):
    """It also checks that the report is clean, and that triage reads it into the same bucket."""
    assert done.returncode == 1, done.stderr
    assert not re.search(r"ILL|fuzzers/|engine/|libFuzzer|Shadow byte", done.stderr), done.stderr
    assert list(map(bucket_id, read_text(done.stderr))) == re.findall(r"bucket (\S+)", done.stdout)
    return "\n".join(done.stderr.splitlines()[:30])


def test_a_side_that_sleeps_on_unpolled_completions_is_blamed(repro):
    screen = first_screen(repro("arms-late"))
    assert screen.startswith("In the server: misuse-deadlock in sleep_in_poll\n")
    assert "| poll(fds, 2, -1);" in screen and "No fault was injected" in screen
    assert re.search(r"Its CQ #\d+ holds 1 completion that was not polled, and is armed", screen)
    assert "also, task 1 of the client waits in ibv_poll_cq" in screen


def test_a_hang_says_that_a_cq_is_not_armed(repro):
    assert "is not armed" in first_screen(repro("never-armed"))


def test_a_side_that_posts_no_receive_is_blamed(repro):
    screen = first_screen(repro("starves"))
    assert screen.startswith("In the server: misuse-deadlock in forget_receives\n")
    assert "has no receive posted" in screen


@pytest.mark.parametrize(
    "case, call, holder",
    [
        ("destroys-cq-first", "ibv_destroy_cq", "QP"),
        ("destroys-channel-first", "ibv_destroy_comp_channel", "CQ"),
    ],
)
def test_what_is_left_shows_the_destroy_that_failed_and_what_held_it(repro, case, call, holder):
    screen = first_screen(repro(case))
    assert re.search(rf"{call} failed here:\n(.*\n)?.* in {case.replace('-', '_')} ", screen)
    assert re.search(rf"{holder} #\d+ still used it then, and was made here:\n +#0 ", screen)


def test_a_fault_is_told_with_the_line_that_it_hit(repro):
    pause = STEP.format("pause", "side=server after=1 microseconds=1999", "")
    screen = first_screen(repro("arms-late", steps=pause))
    assert re.search(
        r"In the server, it is paused for 2 ms\n +at open_device, support.c:\d+", screen
    )


def test_a_trace_has_the_users_calls_and_one_more_flag_adds_the_engines_events(repro):
    own, whole = repro("busy", "--trace").stdout, repro("busy", "--trace-engine").stdout
    assert re.search(r"client ibv_post_send: QP #\d+ SEND .* \[post, support.c:\d+\]", own)
    assert re.search(r"server ibv_poll_cq: CQ #\d+ .* RECV byte_len=\d+  \[spin, ", own)
    assert " tx " not in own and " client tx " in whole
    assert set(own.splitlines()) < set(whole.splitlines())


@pytest.mark.parametrize(
    "words, cause",
    [
        ("side=peer", "side cannot be 'peer'; it takes client, server"),
        ("after=-1", "after cannot be '-1'; it takes a whole number"),
        ("server", "pause has no argument 'server'; it takes side, after, microseconds"),
    ],
)
def test_a_misspelt_argument_is_refused_with_the_choices(repro, words, cause):
    done = repro("busy", steps=STEP.format("pause", words, ""))
    assert done.returncode == 2 and cause in done.stderr


def test_an_allowed_finding_is_listed_and_the_run_goes_on(repro, tmp_path):
    (tmp_path / "allow.txt").write_text(
        "# known\r\nmisuse-object-left\r\nmemory-leak:lose_list\r\n"
    )
    done = repro("hides-one", "--allow-file", "allow.txt")
    assert done.returncode == 0 and done.stdout.count(": allowed: ") == 2, done.stderr
    done = repro("hides-one", *SERVERS_MISTAKES, steps=RECORD)
    assert done.returncode == 1 and done.stderr.startswith("In the client: heap-use-after-free")


def test_an_allowance_covers_only_its_function(repro):
    done = repro("hides-one", "--allow=misuse-object-left", "--allow=memory-leak:lose_channel")
    assert done.returncode == 1 and done.stderr.startswith(
        "In the server: memory-leak in lose_list"
    )


def test_an_allowed_hang_ends_its_run_and_nothing_else(repro):
    done = repro("arms-late", "--allow=misuse-deadlock")
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 1, done.stdout


def test_an_allowed_hang_in_every_run_is_no_pass(run):
    done = run("never-armed", "fuzz", "-j1", "--allow=misuse-deadlock", "--", "-runs=40")
    assert done.returncode == 2 and "No verdict" in done.stdout, done.stdout + done.stderr


def test_a_check_that_does_not_exist_cannot_be_allowed(repro):
    done = repro("busy", "--allow=object-left")
    assert done.returncode == 2 and "misuse-object-left" in done.stderr


def test_a_campaign_goes_past_what_is_muted_and_tells_the_story_of_what_it_hid(run, tmp_path):
    def fuzz(*flags, runs):
        done = run("hides-one", "fuzz", "-j1", "--seed=1", "--json", *flags, "--", f"-runs={runs}")
        buckets = json.loads(done.stdout)["buckets"]
        return done.returncode, {bucket["kind"]: bucket for bucket in buckets}

    status, buckets = fuzz(runs=1)
    assert status == 1 and list(buckets) == ["assertion"]
    (tmp_path / "rocefuzz-out" / "mutes.txt").write_text(buckets["assertion"]["id"])
    status, buckets = fuzz("--allow=memory-leak", runs=40)
    hidden = buckets["heap-use-after-free"]
    assert status == 1 and buckets["memory-leak"]["muted"] and not hidden["muted"]
    assert buckets["assertion"]["state"] == "known"
    assert 'with: "side=client"' in hidden["program"]

    report = (tmp_path / "rocefuzz-out" / "buckets" / hidden["id"] / "report.txt").read_text()
    assert report.startswith("In the client: heap-use-after-free write in hides_one\n")
    assert report.count("the client starts") == 1
    page = (tmp_path / "rocefuzz-out" / "report.html").read_text()
    assert "rf_verbs_input: " in page.partition("Packets and events")[2].partition("</svg>")[0]
    again = run("hides-one", *shlex.split(hidden["reports"][0]["reproduce"])[1:])
    assert again.returncode == 1 and f"bucket {hidden['id']}" in again.stdout
