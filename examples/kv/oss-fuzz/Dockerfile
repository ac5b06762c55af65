FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    libdeflate-dev libibverbs-dev libprotobuf-c-dev librdmacm-dev ninja-build protobuf-c-compiler \
    protobuf-compiler
# Give these two the addresses of the public repositories, as their defaults.
ARG ROCEFUZZ_REPOSITORY
ARG REPOSITORY
RUN git clone --depth 1 "$ROCEFUZZ_REPOSITORY" "$SRC/rocefuzz"
RUN git clone --depth 1 "$REPOSITORY" "$SRC/kv"
WORKDIR $SRC/kv
RUN cp oss-fuzz/build.sh "$SRC/"
