# One ClusterFuzzLite job, for the workflows beside this one to call.
name: ClusterFuzzLite job
on:
  workflow_call:
    inputs:
      mode: {type: string, required: true}
      sanitizer: {type: string, required: true}
      seconds: {type: number, required: true}
permissions: read-all
jobs:
  fuzz:
    runs-on: ubuntu-latest
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c
          sanitizer: ${{ inputs.sanitizer }}
          github-token: ${{ github.token }}
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          mode: ${{ inputs.mode }}
          sanitizer: ${{ inputs.sanitizer }}
          fuzz-seconds: ${{ inputs.seconds }}
          github-token: ${{ github.token }}
