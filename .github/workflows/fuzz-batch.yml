name: Batch fuzzing
on:
  schedule:
    - cron: '0 */6 * * *'
  workflow_dispatch:
permissions: read-all
jobs:
  fuzz:
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, undefined, memory]
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: batch
      sanitizer: ${{ matrix.sanitizer }}
      seconds: 3600
