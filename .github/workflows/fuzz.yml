# One ClusterFuzzLite job, for the workflows beside this one to call.
name: ClusterFuzzLite job
on:
  workflow_call:
    inputs:
      mode:
        description: One of ClusterFuzzLite's modes, or build, which only builds and stores the targets
        type: string
        required: true
      sanitizer: {type: string, required: true}
      seconds: {type: number, default: 600}
permissions: read-all
jobs:
  fuzz:
    runs-on: ubuntu-latest
    steps:
      # Both actions read base_os_version from the workspace. Without it they take Ubuntu 20.04,
      # whose C library is too old for the targets.
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c
          sanitizer: ${{ inputs.sanitizer }}
          allowed-broken-targets-percentage: 0
          upload-build: ${{ inputs.mode == 'build' }}
          github-token: ${{ github.token }}
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        if: inputs.mode != 'build'
        with:
          language: c
          mode: ${{ inputs.mode }}
          sanitizer: ${{ inputs.sanitizer }}
          fuzz-seconds: ${{ inputs.seconds }}
          github-token: ${{ github.token }}
      # ClusterFuzzLite names its artifact by the target alone, and a run takes each name only once.
      - uses: actions/upload-artifact@v7
        if: failure()
        with:
          name: findings-${{ inputs.sanitizer }}
          path: out/artifacts
          if-no-files-found: ignore
          overwrite: true
