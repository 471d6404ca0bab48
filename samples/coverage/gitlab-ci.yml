# Copy this into .gitlab-ci.yml, and keep the job that suits your runners.
.coverage:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: 0  # for the base of the diff
  # The last figure of the last table's last row: branch coverage.
  coverage: '/^Total .* (\d+(?:\.\d+)?)%$/'
  artifacts:
    when: always
    paths: [coverage.html, coverage.json, change.html, change.md]
    reports:
      coverage_report:
        coverage_format: cobertura
        path: coverage.xml

# Any x86 runner: the tests run under QEMU. Set the variable CSTRACE_REPOSITORY to cstrace's git address.
coverage-emulated:
  extends: .coverage
  image: debian:12
  before_script:
    - apt-get update && apt-get install -y git make qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    - git clone --depth 1 "$CSTRACE_REPOSITORY" /opt/cstrace
    - /opt/cstrace/dev build
    - export PATH=/opt/cstrace/build:$PATH
  script:
    - if [ -n "$CI_MERGE_REQUEST_DIFF_BASE_SHA" ]; then make review BASE="$CI_MERGE_REQUEST_DIFF_BASE_SHA"; fi
    - make coverage

# A shell runner on your own Arm machine, on which `cstrace doctor` passes.
coverage-hardware:
  extends: .coverage
  tags: [arm64, coresight]
  script:
    - if [ -n "$CI_MERGE_REQUEST_DIFF_BASE_SHA" ]; then make review CC=gcc RECORD= BASE="$CI_MERGE_REQUEST_DIFF_BASE_SHA"; fi
    - make coverage CC=gcc RECORD=
