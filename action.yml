name: rocefuzz
description: Fuzzes RDMA code, or runs its tests, on a software RoCEv2 engine
inputs:
  build:
    description: Bash commands that build the project, once rocefuzz is installed
    default: ''
  targets:
    description: The targets to fuzz, as paths, patterns or built-in names
    default: ''
  seconds:
    description: How long to fuzz, for all targets together
    default: '600'
  exec:
    description: Bash commands to run under `rocefuzz exec`, in place of fuzzing
    default: ''
  options:
    description: Further flags for `rocefuzz fuzz` or `rocefuzz exec`
    default: ''
  mutes:
    description: The file that lists the muted buckets
    default: ''
  name:
    description: Keeps corpora, artifacts and alerts apart; by default the job's id and matrix values
    default: ''
  upload-sarif:
    description: Whether to send the open buckets to code scanning
    default: 'true'
outputs:
  folder:
    description: The folder of the results
    value: ${{ steps.prepare.outputs.folder }}
  report:
    description: The report page
    value: ${{ steps.run.outputs.report }}
  sarif:
    description: The SARIF file; empty if the run was broken
    value: ${{ steps.run.outputs.sarif }}
runs:
  using: composite
  # The inputs reach the script only as JSON in its environment, so that no shell reads them.
  steps:
    - name: Install packages
      shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/setup" build'
    - name: Install rocefuzz
      id: prepare
      shell: bash
      run: python3 "$GITHUB_ACTION_PATH/ci/action.py" prepare
      env:
        ROCEFUZZ_INPUTS: ${{ toJSON(inputs) }}
        ROCEFUZZ_MATRIX: ${{ toJSON(matrix) }}
    - name: Restore the campaign
      if: steps.prepare.outputs.cache
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.folder }}
        key: ${{ steps.prepare.outputs.cache }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.prepare.outputs.cache }}
    - name: Build and run
      id: run
      shell: bash
      run: python3 "$GITHUB_ACTION_PATH/ci/action.py" run
      env:
        ROCEFUZZ_INPUTS: ${{ toJSON(inputs) }}
        ROCEFUZZ_MATRIX: ${{ toJSON(matrix) }}
    - name: Save the campaign
      if: always() && steps.prepare.outputs.cache && steps.run.outputs.report
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.folder }}
        key: ${{ steps.prepare.outputs.cache }}${{ github.run_id }}-${{ github.run_attempt }}
    - name: Upload the results
      if: always() && steps.run.outputs.report
      uses: actions/upload-artifact@v7
      with:
        name: rocefuzz-${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.folder }}
    - name: Upload the alerts
      if: always() && steps.prepare.outputs.alerts && steps.run.outputs.sarif
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.run.outputs.sarif }}
        category: rocefuzz-${{ steps.prepare.outputs.name }}
