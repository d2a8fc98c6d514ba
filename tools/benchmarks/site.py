"""The time that the documentation site takes to build."""

import sys
import tempfile
from collections.abc import Iterator

from tools.benchmarks.timing import Measurement, time_command
from tools.harness import ROOT


def run_benchmark() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "mkdocs", "build", "--strict", "-d", output_directory]
        elapsed = time_command(*command, cwd=str(ROOT))
    yield Measurement("The site's build", "strict", elapsed, " s", 30, at_most=True)
