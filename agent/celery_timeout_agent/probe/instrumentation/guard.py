"""Record the exceptions that the guard raises."""

import os
import sys
from types import ModuleType
from typing import Any

from ...protocol import InterruptRole
from .. import stacks
from . import interrupts


def install(app: Any) -> None:
    for step in app.steps["consumer"]:
        module_name = getattr(step, "__module__", "")
        if hasattr(sys.modules.get(module_name), "HardTimeLimit"):
            raise RuntimeError(
                f"{sys.modules[module_name].__file__} is a copy of the old single-file guard, "
                "which can corrupt a worker. Delete it, run `pip install ./agent` from the lab's "
                "repository, and use `from celery_timeout_agent import guard`."
            )
        package = sys.modules.get(module_name.rpartition(".")[0])
        if package is not None and hasattr(package, "add_interrupt_listener"):
            _subscribe_to_guard(package)


def _subscribe_to_guard(guard: ModuleType) -> None:
    import greenlet

    stacks.hidden_paths += (guard.__path__[0] + os.sep,)
    pending_exceptions: dict[Any, BaseException] = {}

    def trace_interrupt(exception: BaseException) -> None:
        role: InterruptRole = "hard" if isinstance(exception, guard.HardTimeLimit) else "soft"
        interrupts.trace_interrupt(exception, role, sys._getframe())

    def on_interrupt(target: Any, exception: BaseException) -> None:
        if target is greenlet.getcurrent():
            trace_interrupt(exception)
        else:  # Tracing has to start in the task's greenlet, and not in the hub.
            pending_exceptions[target] = exception

    def on_switch(event: str, greenlets: tuple[Any, Any]) -> None:
        if previous_tracer is not None:
            previous_tracer(event, greenlets)
        if event == "throw" and greenlets[1] in pending_exceptions:
            trace_interrupt(pending_exceptions.pop(greenlets[1]))

    previous_tracer = greenlet.settrace(on_switch)
    guard.add_interrupt_listener(on_interrupt)
