# A target's corpus is one artifact, and a run takes each artifact name only once. So each sanitizer
# has runs of its own, and each run starts from the corpus that the last one left.
name: Batch fuzzing
on:
  schedule:
    - cron: '7 0,6,12,18 * * *'
    - cron: '7 2,8,14,20 * * *'
    - cron: '7 4,10,16,22 * * *'
  workflow_dispatch:
    inputs:
      sanitizer:
        type: choice
        options: [address, undefined, memory]
permissions: read-all
concurrency: corpus
jobs:
  fuzz:
    uses: ./.github/workflows/fuzz.yml
    with:
      mode: batch
      sanitizer: >-
        ${{ inputs.sanitizer
        || github.event.schedule == '7 2,8,14,20 * * *' && 'undefined'
        || github.event.schedule == '7 4,10,16,22 * * *' && 'memory'
        || 'address' }}
      seconds: 3600
