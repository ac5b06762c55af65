name: Build and test
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The linters' verdicts differ from version to version, so only one system runs them.
          - {image: 'debian:12', script: .ci/run}
          - {image: 'debian:13', script: ci/test}
          - {image: 'ubuntu:24.04', script: ci/test}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: ${{ matrix.image }}
      # The tests make namespaces, use gdb and turn address randomization off. They also leave
      # orphans, which an init must reap.
      options: --privileged --init
    steps:
      # Without git, the checkout would be a plain folder.
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.script }}
  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Fuzz the example
        uses: ./
        with:
          name: example
          build: cmake -S examples/kv -B build/kv && cmake --build build/kv
          targets: build/kv/fuzz_*
          seconds: 60
          upload-sarif: false
      - name: Run the example's programs
        uses: ./
        with:
          name: example-programs
          exec: |
            sleep 5 | build/kv/kv_server 7471 |
              { read -r listening && build/kv/kv_client 127.0.0.1 7471 1=one 1; }
          upload-sarif: false
