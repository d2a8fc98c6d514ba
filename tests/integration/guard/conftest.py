import sys

import pytest

from tools.harness.environments import get_interpreter


@pytest.fixture(
    scope="module",
    params=[
        "installed",
        pytest.param("python-3.12", marks=pytest.mark.slow),
    ],
)
def python(request):
    return sys.executable if request.param == "installed" else get_interpreter(request.param)
