# actionlint 1.7.12 predates this GitHub-hosted runner.
self-hosted-runner:
  labels: [ubuntu-26.04]
