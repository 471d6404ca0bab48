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
      - name: Build cstrace
        env:
          CSTRACE_REPOSITORY: ${{ vars.CSTRACE_REPOSITORY }}
        run: |
          git clone --depth 1 "$CSTRACE_REPOSITORY" /opt/cstrace
          /opt/cstrace/dev build
          echo /opt/cstrace/build >> "$GITHUB_PATH"
      - run: make coverage
      - if: ${{ !cancelled() && hashFiles('coverage.md') != '' }}
        run: cat coverage.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: coverage-emulated
          path: coverage.*

  # Your own Arm machine, on which `cstrace doctor` passes. Virtual machines do not expose CoreSight.
  hardware:
    runs-on: [self-hosted, linux, ARM64, coresight]
    steps:
      - uses: actions/checkout@v4
      - run: make coverage CC=gcc RECORD=
      - if: ${{ !cancelled() && hashFiles('coverage.md') != '' }}
        run: cat coverage.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: coverage-hardware
          path: coverage.*
