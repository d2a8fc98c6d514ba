"""With this directory on PYTHONPATH, billiard and Celery take their macOS branches."""

import platform
import sys
from importlib.machinery import SourceFileLoader

original_exec_module = SourceFileLoader.exec_module


def exec_module(loader, module):
    if module.__name__ != "billiard.context":
        return original_exec_module(loader, module)
    # Other modules would load system libraries that only macOS has.
    original_platform, sys.platform = sys.platform, "darwin"
    try:
        return original_exec_module(loader, module)
    finally:
        sys.platform = original_platform


SourceFileLoader.exec_module = exec_module
platform.system = lambda: "Darwin"
