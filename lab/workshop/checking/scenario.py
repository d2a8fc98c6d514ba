"""The interface that each exercise implements for the checker."""

from collections.abc import Iterator
from random import Random
from typing import Protocol

lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.expectations import Expectation
lazy from lab.workshop.checking.scenario_run import ScenarioRun


class Scenario(Protocol):
    """Its constructor generates all input from a `Random`, so that a seed reproduces it."""

    def run(self, context: CheckContext) -> None:
        """Start the workers and send the tasks. This must not modify the scenario."""
        ...

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        """Yield the expectations, as a pure function of the input and `run`."""
        ...


def generate_token(rng: Random, byte_count: int = 4) -> str:
    """Return hexadecimal text that a learner's program cannot hard-code."""
    return rng.randbytes(byte_count).hex()
