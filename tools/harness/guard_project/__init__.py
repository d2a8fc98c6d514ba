"""Modules that `GuardWorker` copies into a worker's directory. They must run on Python 3.11."""
