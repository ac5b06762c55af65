name: Fuzz a pull request
on:
  pull_request:
permissions: read-all
jobs:
  fuzz:
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, undefined, memory]
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: code-change
      sanitizer: ${{ matrix.sanitizer }}
