"""The reference cases still do, on live workers, what the explorer's recordings show."""

import ast
import sys

import pytest

from lab import cases
from tests.integration.analysis.reference_cases import assert_matches_recording, run_cases
from tools.site.case_groups import CPU_BOUND_CASES

# The runs of a batch are concurrent. `c-call` needs other worker options; see `run_cases`.
WAITING_CASES = sorted(set(cases.list_names()) - CPU_BOUND_CASES - {"c-call"})
BATCHES = [WAITING_CASES[0::3], WAITING_CASES[1::3], WAITING_CASES[2::3], ["c-call"]]
BATCHES += [sorted(CPU_BOUND_CASES)[0::2], sorted(CPU_BOUND_CASES)[1::2]]


@pytest.mark.parametrize("name", cases.list_names())
def test_case_is_portable_and_has_a_one_line_docstring(name):
    case = cases.find_case(name)
    tree = ast.parse(case.file.read_bytes(), feature_version=(3, 11))
    imports = (node for node in tree.body if isinstance(node, ast.Import))
    modules = [alias.name for node in imports for alias in node.names]
    modules += [node.module for node in tree.body if isinstance(node, ast.ImportFrom)]
    packages = {module.partition(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names <= {"celery", "gevent", "lab"}
    assert case.summary == ast.get_docstring(tree)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["gevent", "prefork", "gevent+guard"])
@pytest.mark.parametrize("names", BATCHES, ids=lambda names: f"{names[0]}-batch")
def test_live_runs_match_the_recordings(subtests, names, column):
    outcomes = run_cases(names, column)
    for name in names:
        with subtests.test(name):
            assert_matches_recording(outcomes[name], column)
