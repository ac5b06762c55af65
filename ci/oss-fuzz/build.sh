#!/bin/bash
# Builds self-contained fuzz targets into $OUT, by OSS-Fuzz's contract. Run it from the project's root.
set -euo pipefail
: "${CC:?} ${CXX:?} ${OUT:?} ${WORK:?} ${SANITIZER:?} ${LIB_FUZZING_ENGINE:?}"

build=$WORK/rocefuzz-$SANITIZER
feedback_flag=-fsanitize=fuzzer-no-link

case $SANITIZER in
address | undefined | memory) sanitizers=$SANITIZER ;;
*) sanitizers= ;; # A coverage build has all that it needs in the flags.
esac

# Only the code under test gets the fuzzer's instrumentation: the harness's branches would be noise.
feedback=OFF
[[ ${CFLAGS-} != *$feedback_flag* ]] || feedback=ON
CFLAGS=${CFLAGS-}

cmake -S . -B "$build" -G Ninja --log-level=ERROR \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_C_COMPILER="$CC" -DCMAKE_CXX_COMPILER="$CXX" \
    -DCMAKE_C_FLAGS="${CFLAGS//$feedback_flag/}" -DCMAKE_CXX_FLAGS="${CXXFLAGS-}" \
    -DROCEFUZZ_SANITIZERS="$sanitizers" -DROCEFUZZ_FEEDBACK=$feedback -DROCEFUZZ_TESTS=OFF \
    -DROCEFUZZ_FUZZING_ENGINE="$LIB_FUZZING_ENGINE"
cmake --build "$build" --target rocefuzz_targets

# encode FILE: writes an input to standard output as the bytes that a target reads.
encode() {
    case $1 in
    *.txtpb)
        protoc --descriptor_set_in="$OUT/program.desc" --encode=rocefuzz.Program <"$1"
        ;;
    *.hex)
        sed 's/#.*//' "$1" |
            python3 -c 'import sys; sys.stdout.buffer.write(bytes.fromhex(sys.stdin.read()))'
        ;;
    *) cat "$1" ;;
    esac
}

pack_seeds() {
    local name=$1 seeds=$build/seeds/$1 file
    rm -rf "$seeds"
    mkdir -p "$seeds"
    for file in corpus/"$name"/{seeds,regressions,grown}/*; do
        [ ! -f "$file" ] || encode "$file" >"$seeds/$(basename "$(dirname "$file")")-${file##*/}"
    done
    (cd "$seeds" && cmake -E tar cf "$OUT/fuzz_${name}_seed_corpus.zip" --format=zip -- *)
}

# Under wide address randomization, older sanitizers sometimes crash at start.
fixed_addresses=()
! setarch -R true 2>/dev/null || fixed_addresses=(setarch -R)

# With the schema beside them, `rocefuzz --build $OUT` can show these targets' programs.
cp "$build/share/rocefuzz/program.desc" "$OUT/"

for target in "$build"/bin/fuzz_*; do
    name=${target##*/fuzz_}
    cp "$target" "$OUT/"
    pack_seeds "$name"
    # Without this, libFuzzer silently cuts longer inputs when it loads, merges or replays them.
    max_len=$(LLVM_PROFILE_FILE=/dev/null ROCEFUZZ_DESCRIBE=1 "${fixed_addresses[@]}" "$target" |
        sed -n 's/.*"max_len":\([0-9]*\).*/\1/p')
    printf '%s\n' '[libfuzzer]' "max_len = $max_len" 'entropic_feature_frequency_threshold = 8' \
        'entropic_scale_per_exec_time = 1' >"$OUT/fuzz_$name.options"
    dictionary=fuzzers/targets/$name.dict
    [ ! -f "$dictionary" ] || cp "$dictionary" "$OUT/fuzz_$name.dict"
done
