name: Prune the corpus
on:
  schedule:
    - cron: '0 3 * * *'
  workflow_dispatch:
permissions: read-all
jobs:
  prune:
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: prune
      sanitizer: address
      seconds: 600
