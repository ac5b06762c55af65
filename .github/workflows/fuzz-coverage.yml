name: Coverage of the corpus
on:
  schedule:
    - cron: '27 4 * * *'
  workflow_dispatch:
permissions: read-all
jobs:
  coverage:
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: coverage
      sanitizer: coverage
