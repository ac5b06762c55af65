name: Prune the corpus
on:
  schedule:
    - cron: '27 3 * * *'
  workflow_dispatch:
permissions: read-all
concurrency: corpus
jobs:
  prune:
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: prune
      sanitizer: address
