name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # The tests use Debian 12's compilers, and the sandbox needs namespaces.
      image: golang:1.27-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory "$PWD" && apt-get update && apt-get install -y bzip2
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      # The container's own /tmp is an overlay, which cannot hold another overlay's upper directory.
      - run: mkdir "$RUNNER_TEMP/tmp" && chmod 1777 "$RUNNER_TEMP/tmp" && mount --bind "$RUNNER_TEMP/tmp" /tmp
      - run: .ci/run
