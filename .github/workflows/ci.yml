name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # Debian, for its Chromium; privileged, since the tests make namespaces and sandboxes.
    container:
      image: python:3.11-bookworm
      options: --privileged --init
      volumes: [/var/tmp] # for Podman's store, which cannot lie on the container's own overlay
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests run earlier releases
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run
  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make setup .tools/npm-ready .tools/github-graphql-schema.json
      - name: The sandbox, ending a turn, and the main job
        run: .venv/bin/pytest --quiet tests/sandbox/test_sandbox.py tests/sandbox/test_macos.py tests/e2e/test_main_job.py
      - name: A turn of each real agent in its own sandbox
        if: ${{ !cancelled() }}
        run: PATH="$PWD/.tools/node_modules/.bin:$PATH" .venv/bin/pytest --quiet tests/real/test_doctor.py
