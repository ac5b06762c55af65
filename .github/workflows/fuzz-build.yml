# A pull request fails only for a crash that the stored build of its base does not have.
name: Store a build for pull requests to compare with
on:
  push:
    branches: [main]
permissions: read-all
jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, undefined, memory]
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: build
      sanitizer: ${{ matrix.sanitizer }}
