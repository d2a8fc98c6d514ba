"""The code that runs in a user's interpreter: the guard, the probe and the task helpers.

The lab also loads this package by path, as `_lab_agent`, into workers where it is not installed.
All imports within it must therefore be relative.
"""

__version__ = "0.3.0"
