"""Walk a task's stack, and tell application code from library code."""

import os
from collections.abc import Iterator
from types import FrameType

import celery

# The lab loads this package as `_lab_agent`. Its probe's frames are on the stacks of tasks.
_HIDDEN_PACKAGES = (__package__, "_lab_agent.probe")
_HIDDEN_PREFIXES = tuple(f"{package}." for package in _HIDDEN_PACKAGES)
_WORKER_PACKAGES = ("celery", "kombu", "billiard", "amqp", "vine", "gevent", *_HIDDEN_PACKAGES)
# `burn` stands for the application's own CPU-bound code.
_TASK_HELPERS = ("celery_timeout_agent.task_helpers", "_lab_agent.task_helpers")
_LIBRARY_PATHS = (
    "<frozen ",
    os.path.dirname(os.__file__) + os.sep,
    # This covers `pip install --target`, whose directory can have any name.
    os.path.dirname(os.path.dirname(celery.__file__)) + os.sep,
)
_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}


class CodeScope:
    """Classifies the frames of the tasks that `task_package` defines."""

    def __init__(
        self, task_package: str, protect: tuple[str, ...], interruptible: tuple[str, ...]
    ) -> None:
        self.protect = protect
        self._application_packages = (task_package, *interruptible, *_TASK_HELPERS)
        self._cache: dict[tuple[str, str], bool] = {}

    def is_application(self, frame: FrameType) -> bool:
        # `__file__` comes first because generated code, such as a dataclass's, has no real path.
        key = get_module(frame), str(frame.f_globals.get("__file__") or frame.f_code.co_filename)
        if key not in self._cache:
            self._cache[key] = self._classify_code(*key)
        return self._cache[key]

    def _classify_code(self, module: str, path: str) -> bool:
        if is_in_packages(module, (*_WORKER_PACKAGES, *self.protect)):
            return False
        if is_in_packages(module, self._application_packages):
            return True
        is_installed = not _LIBRARY_DIRECTORIES.isdisjoint(path.split(os.sep))
        return not is_installed and not path.startswith(_LIBRARY_PATHS)


def get_module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_in_packages(module: str, packages: tuple[str, ...]) -> bool:
    """Return whether `module` is one of `packages` or inside one. A trailing * matches any end."""
    prefixes = tuple(name[:-1] if name.endswith("*") else name + "." for name in packages)
    return (module + ".").startswith(prefixes)


def walk_stack(frame: FrameType | None, base: FrameType | None = None) -> Iterator[FrameType]:
    """Yield the frames from `frame` out to `base`, without `base` and the guard's own."""
    while frame is not None and frame is not base:
        if not is_hidden(frame):
            yield frame
        frame = frame.f_back


def is_hidden(frame: FrameType) -> bool:
    return get_module(frame).startswith(_HIDDEN_PREFIXES)
