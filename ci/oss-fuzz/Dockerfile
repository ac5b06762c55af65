FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    libdeflate-dev libibverbs-dev libprotobuf-c-dev librdmacm-dev ninja-build protobuf-c-compiler \
    protobuf-compiler
# Give this the address of the public repository, as its default, when the project is submitted.
ARG REPOSITORY
RUN git clone --depth 1 "$REPOSITORY" "$SRC/rocefuzz"
WORKDIR $SRC/rocefuzz
RUN cp ci/oss-fuzz/build.sh "$SRC/"
