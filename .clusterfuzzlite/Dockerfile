FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends \
    libdeflate-dev libibverbs-dev libprotobuf-c-dev librdmacm-dev ninja-build protobuf-c-compiler \
    protobuf-compiler
COPY . $SRC/rocefuzz
WORKDIR $SRC/rocefuzz
COPY .clusterfuzzlite/build.sh $SRC/
