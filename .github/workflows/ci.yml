name: Test and publish

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-26.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v7
        with:
          node-version-file: .node-version
      - run: .ci/run
      - name: Build the site, with launch links to this repository
        run: make site
        env:
          LAB_REPOSITORY: ${{ github.repository }}
          LAB_REF: ${{ github.event.repository.default_branch }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  macos:
    runs-on: macos-26
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make demo
      - run: .venv/bin/celery-lab doctor
      - run: make setup
      - name: Test start methods, proxies and Celery's API on each pool
        run: >-
          .venv/bin/pytest
          tests/integration/runner/test_start_method.py
          tests/integration/runner/test_http_proxy.py
          tests/integration/runner/test_session.py
      - name: Start JupyterLab as a learner does, and request its status
        run: |
          make lab &
          curl --fail --silent --show-error --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:8888/api
          .venv/bin/jupyter lab stop 8888

  publish:
    if: github.event_name != 'pull_request' && github.ref_name == github.event.repository.default_branch
    needs: test
    runs-on: ubuntu-26.04
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
