"""The Debian package and the CMake package, as a user meets them: away from any checkout."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534
# CPack starts two processes for each file that it packs, so most of the grown inputs stay out.
FEWER_FILES = """file(GLOB_RECURSE inputs "${CPACK_TEMPORARY_DIRECTORY}/*")
list(FILTER inputs INCLUDE REGEX "/grown/[1-9a-f][^/]*$")
file(REMOVE ${inputs})
"""
PLUGIN = """#include <rocefuzz/plugin.h>
RF_CHECK(unlucky, "unlucky-number")
static void guess(struct rf_run *run, void *state, const struct rf_step *step)
{
    if (step->arguments[0] == 3)
        rf_check_unlucky(run, "three");
}
static const struct rf_operation operations[] = {
    {"guess", guess, {{"number", RF_ARGUMENT_INDEX, 7}}}};
static const struct rf_plugin lucky = {
    RF_PLUGIN_VERSION, "lucky", .operations = operations, .operation_count = 1};
RF_PLUGIN(lucky)
"""


def run(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def without_privileges():
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture(scope="module")
def scratch():
    """Unlike pytest's own folders, every user can enter it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def usr(build_dir, scratch):
    config = build_dir / "CPackConfig.cmake"
    (script := scratch / "fewer-files.cmake").write_text(FEWER_FILES)
    options = ["-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd"]
    options += ["-D", f"CPACK_PRE_BUILD_SCRIPTS={script}"]
    run("cpack", "--config", config, "-B", scratch, *options)
    (package,) = scratch.glob("rocefuzz_*.deb")
    assert "python3-protobuf" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, scratch / "root")
    return scratch / "root" / "usr"


def build_lucky_target(folder, compilers, how, *options):
    """Builds a user's project, whose target is one line, and gives that target."""
    env = {**os.environ, **compilers}
    (folder / "lucky.c").write_text(PLUGIN)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(mine C)\n{how}\n"
        "rocefuzz_add_target(lucky SOURCES lucky.c)\n"
    )
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *options, env=env)
    run("cmake", "--build", folder / "build", "--target", "fuzz_lucky")
    return folder / "build" / "fuzz_lucky"


def expect_unlucky(command, target, folder):
    arguments = ["fuzz", target, "--jobs", "1", "--seed", "1", "--", "-runs=300"]
    assert "unlucky-number" in run(command, *arguments, cwd=folder, status=1)


def test_the_package_fuzzes_from_an_empty_folder_without_privileges(usr, scratch):
    folder = scratch / "empty"
    folder.mkdir()
    folder.chmod(0o777)
    command = [usr / "bin" / "rocefuzz", "fuzz", "packet", "cm", "--time", "3"]
    assert "Nothing found" in run(*command, cwd=folder, **without_privileges())
    assert (folder / "rocefuzz-out" / "corpus" / "cm").is_dir()


def test_the_package_holds_every_target_its_seeds_and_a_man_page(usr, build_dir):
    home = usr / "lib" / "rocefuzz"
    assert {path.name for path in (home / "bin").glob("fuzz_*")} == {
        f"fuzz_{path.name}" for path in (ROOT / "corpus").iterdir() if path.is_dir()
    }
    assert list((home / "share" / "rocefuzz" / "corpus" / "cm" / "seeds").iterdir())
    assert (usr / "share" / "man" / "man1" / "rocefuzz.1").is_file()
    assert str(ROOT) not in (home / "bin" / "rocefuzz").read_text()


def test_find_package_builds_a_plugin_into_a_target(usr, compilers, tmp_path):
    how = "find_package(rocefuzz REQUIRED)"
    target = build_lucky_target(tmp_path, compilers, how, f"-DCMAKE_PREFIX_PATH={usr}")
    expect_unlucky(usr / "bin" / "rocefuzz", target, tmp_path)


def test_pkg_config_links_the_engine_into_a_plain_program(usr, tmp_path):
    variables = {**os.environ, "PKG_CONFIG_PATH": str(usr / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "roce", env=variables).split()
    (tmp_path / "main.c").write_text(
        "#include <roce/wire.h>\n#include <stdio.h>\n"
        "int main(void) { return puts(roce_wire_opcode_name(4)) < 0; }\n"
    )
    run("gcc", "main.c", *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out") == "RC_SEND_ONLY\n"


def test_fetch_content_builds_a_plugin_into_a_target(compilers, tmp_path):
    repository = tmp_path / "repository"
    ignored = shutil.ignore_patterns(".*", "build", "rocefuzz-out", "__pycache__", "tests")
    shutil.copytree(ROOT, repository, ignore=ignored)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--message=Copy the tree")
    how = (
        "include(FetchContent)\n"
        f"FetchContent_Declare(rocefuzz GIT_REPOSITORY file://{repository} GIT_TAG main)\n"
        "FetchContent_MakeAvailable(rocefuzz)"
    )
    target = build_lucky_target(tmp_path, compilers, how, "-DCMAKE_BUILD_TYPE=Debug")
    shutil.rmtree(repository)
    expect_unlucky(tmp_path / "build/_deps/rocefuzz-build/bin/rocefuzz", target, tmp_path)
