"""Bisecting a made-up history, in which a build is a script that runs some version of the toy."""

import subprocess

import pytest

PRESETS = """{"version": 3, "configurePresets": [
    {"name": "asan", "generator": "Ninja", "binaryDir": "${sourceDir}/build/asan"}]}"""
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(history NONE)
configure_file(fuzz_toy bin/fuzz_toy COPYONLY)
add_custom_target(fuzz_toy COMMAND sh -n ${PROJECT_SOURCE_DIR}/fuzz_toy)
"""
CLEAN, BUGGY, OTHER_BUG, BROKEN = "all", "leak", "overflow", "("


def git(toy, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, *args]
    return subprocess.run(
        command, cwd=toy.folder, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def bisect(toy):
    def run(*versions):
        toy.write("CMakePresets.json", PRESETS)
        toy.write("CMakeLists.txt", PROJECT)
        git(toy, "init")
        for number, fixed in enumerate(versions):
            toy.write("fuzz_toy", f'#!/bin/sh\nTOY_FIXED={fixed} exec {toy.binary} "$@"\n').chmod(
                0o755
            )
            git(toy, "add", ".")
            git(toy, "commit", "--allow-empty", "-m", f"version {number}")
        program = toy.program("a.txtpb", toy.OVERFLOW, toy.LEAK)
        return toy("bisect", program, "--old", f"HEAD~{len(versions) - 1}", "--new", "HEAD")

    return run


def test_it_finds_the_commit_that_brought_a_bucket_in(toy, bisect):
    result = bisect(CLEAN, BROKEN, OTHER_BUG, BROKEN, CLEAN, BUGGY, BUGGY)
    assert result.returncode == 0, result.stderr
    assert "was brought in by:" in result.stdout and result.stdout.endswith(" version 5\n")
    assert "skipped" in result.stderr
    assert git(toy, "status", "--short") == "?? a.txtpb\n"


def test_it_finds_the_fix(bisect):
    result = bisect(BUGGY, BUGGY, CLEAN)
    assert "was fixed by:" in result.stdout and result.stdout.endswith(" version 2\n")


def test_skipped_commits_leave_several_suspects(bisect):
    suspects = bisect(CLEAN, OTHER_BUG, BUGGY).stdout.splitlines()
    assert "one of these" in suspects[0]
    assert [line[-9:] for line in suspects[1:]] == ["version 2", "version 1"]


@pytest.mark.parametrize(
    "versions, cause",
    [((BUGGY, BUGGY), "the same bucket"), ((CLEAN, CLEAN), "pass"), ((BROKEN, BUGGY), "--old")],
)
def test_it_checks_both_ends_first(bisect, versions, cause):
    result = bisect(*versions)
    assert result.returncode == 2 and cause in result.stderr.split("rocefuzz bisect:")[1]
