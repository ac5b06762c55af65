# shellcheck shell=bash
# The scripts of this folder start with this file, which takes them to the project's root.
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."

# Builds a preset, or some of its targets. Exits with status 2 if that fails.
build() {
    local preset=$1
    shift
    configure "$preset"
    cmake --build "build/$preset" --parallel "$(nproc)" ${1:+--target} "$@" >&2 || exit 2
}

configure() {
    cmake --preset "$1" --log-level=WARNING >/dev/null || exit 2
}

# Prints the interpreter that the named build chose: the one that sees the system's packages.
build_python() {
    sed -n 's/^ROCEFUZZ_PYTHON:[A-Z]*=//p' "build/$1/CMakeCache.txt"
}

# measure TOOL ARG...: hands over to ci/measure/TOOL, back in the caller's folder.
measure() {
    configure asan
    python=$(build_python asan)
    export PYTHONPATH=$PWD/ci:$PWD/triage
    cd "$caller"
    exec "$python" -m measure "$@"
}
