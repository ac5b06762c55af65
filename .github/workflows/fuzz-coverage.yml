name: Coverage of the corpus
on:
  schedule:
    - cron: '0 4 * * *'
  workflow_dispatch:
permissions: read-all
jobs:
  coverage:
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: coverage
      sanitizer: coverage
      seconds: 600
