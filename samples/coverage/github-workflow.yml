# Copy this to .github/workflows/coverage.yml, and keep the job that suits your runners.
name: Coverage
on: [push, pull_request]
permissions:
  contents: read

jobs:
  # Any x86 runner: the tests run under QEMU. Set the repository variable CSTRACE_REPOSITORY to cstrace's git address.
  emulated:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y git make qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # for the base of the diff
      - name: Build cstrace
        env:
          CSTRACE_REPOSITORY: ${{ vars.CSTRACE_REPOSITORY }}
        run: |
          git clone --depth 1 "$CSTRACE_REPOSITORY" /opt/cstrace
          /opt/cstrace/dev build
          echo /opt/cstrace/build >> "$GITHUB_PATH"
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make coverage
      - name: Gate on the change
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: make review BASE="origin/$GITHUB_BASE_REF"
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          for report in change.md coverage.md; do
            if [ -f "$report" ]; then cat "$report" >> "$GITHUB_STEP_SUMMARY"; fi
          done
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: coverage-emulated
          path: |
            coverage.*
            change.html

  # Your own Arm machine, on which `cstrace doctor` passes. Virtual machines do not expose CoreSight.
  hardware:
    runs-on: [self-hosted, linux, ARM64, coresight]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # for the base of the diff
      - run: make coverage CC=gcc RECORD=
      - name: Gate on the change
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        run: make review CC=gcc RECORD= BASE="origin/$GITHUB_BASE_REF"
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          for report in change.md coverage.md; do
            if [ -f "$report" ]; then cat "$report" >> "$GITHUB_STEP_SUMMARY"; fi
          done
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: coverage-hardware
          path: |
            coverage.*
            change.html
