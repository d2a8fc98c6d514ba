"""Isolate a Python process that a task starts. The worker puts this directory on PYTHONPATH.

Any Python may import this file, so it keeps to the syntax of Python 2.
"""

import importlib
import os
import sys


def isolate_process():  # type: ignore[no-untyped-def]
    directory = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != directory]
    if sys.version_info >= (3, 11) and "LAB_ISOLATION" in os.environ:
        util = importlib.import_module("importlib.util")
        initializer = os.path.normpath(os.path.join(directory, "../../../__init__.py"))
        agent_spec = util.spec_from_file_location("_lab_agent", initializer)
        sys.modules["_lab_agent"] = util.module_from_spec(agent_spec)
        importlib.import_module("_lab_agent.probe.isolation").install_inherited()
    # The module that this one shadows takes its place. If there is none, `site` ignores the error.
    sys.modules["_lab_sitecustomize"] = sys.modules.pop("sitecustomize")
    importlib.import_module("sitecustomize")


if __name__ == "sitecustomize":
    isolate_process()
