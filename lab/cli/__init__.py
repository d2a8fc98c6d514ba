"""The `celery-lab` command.

The modules of this package import the rest of the lab lazily, which keeps `--help` and shell
completion fast.
"""
