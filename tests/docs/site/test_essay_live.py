"""A seeded sample of the playground's combinations still does, live, what its recordings show."""

import functools
import itertools
import os
import random

import pytest

import lab
from tests.integration.analysis.scenarios import TIMEOUT_SECONDS, get_stable_kinds
from tools.site.essay import runner, store
from tools.site.essay.experiments import COMBINATIONS, CONTROLS

pytestmark = pytest.mark.slow
SEED = int(os.environ.get("LAB_SAMPLE_SEED", "1"))


def sample_names(seed):
    """Return a name for each workload on each pool. Every handler and limit is in several."""
    generator = random.Random(seed)
    pairs = list(itertools.product(CONTROLS["workload"], CONTROLS["pool"]))
    generator.shuffle(pairs)
    handlers, limits = itertools.cycle(CONTROLS["handler"]), itertools.cycle(CONTROLS["limit"])
    return [f"{workload}-{next(handlers)}-{next(limits)}-{pool}" for workload, pool in pairs]


SAMPLED_NAMES = sample_names(SEED)


@pytest.fixture(scope="module")
def live_outcomes():
    # With this latency, a descheduled worker still has to wait for the result backend.
    run_experiment = functools.partial(
        runner.CoreScheduler().run_experiment, backend_latency=25, max_seconds=TIMEOUT_SECONDS
    )
    with runner.create_executor() as executor:
        outcomes = executor.map(run_experiment, (COMBINATIONS[name] for name in SAMPLED_NAMES))
        return dict(zip(SAMPLED_NAMES, outcomes, strict=True))


def summarize_outcome(outcome):
    if outcome.pool == "prefork" and outcome.main.writes[0].exception == "TimeLimitExceeded":
        # What the task does after SIGTERM races with SIGKILL.
        return {"hard limit": True, "finished its work": "full report sent" in outcome.effects}
    return {
        "states": outcome.states,
        "exception": outcome.exception,
        "effects": outcome.effects,
        "kinds": get_stable_kinds(outcome.findings),
    }


@pytest.mark.parametrize("name", SAMPLED_NAMES)
def test_a_live_run_matches_its_recording(live_outcomes, name):
    live, recorded = live_outcomes[name], store.load_outcome(name)
    assert summarize_outcome(live) == summarize_outcome(recorded), str(lab.Report([live]))
