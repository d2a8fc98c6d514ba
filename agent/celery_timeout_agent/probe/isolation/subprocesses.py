"""Pass the isolation on to subprocesses: to Python through sitecustomize, to others in URLs."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from .redirects import STATE_VARIABLE, redirects
from .settings import URL_SETTINGS

_STARTUP_DIRECTORY = os.path.join(os.path.dirname(__file__), "startup")
# The index of `env` among the arguments of `Popen`.
_ENVIRONMENT_INDEX = 10


def isolate_environment(environment: Mapping[Any, Any]) -> dict[str, str]:
    """Return `environment` with the lab's URLs, and the variables that isolate Python."""
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    variables = {name: redirects.replace_urls(value) for name, value in variables.items()}
    return variables | build_variables(variables)


def build_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `environment`."""
    entries = environment.get("PYTHONPATH", "").split(os.pathsep)
    entries = [entry for entry in entries if entry not in ("", _STARTUP_DIRECTORY)]
    return {
        **{f"CELERY_{name.upper()}": redirects.overrides[name] for name in URL_SETTINGS},
        "PYTHONPATH": os.pathsep.join([_STARTUP_DIRECTORY, *entries]),
        STATE_VARIABLE: redirects.encode_state(),
    }


def patch_subprocess(module: Any) -> None:
    """Patch `subprocess`, or gevent's version of it."""
    initialize = module.Popen.__init__

    @functools.wraps(initialize)
    def initialize_process(process: Any, args: Any, *options: Any, **kwargs: Any) -> None:
        if len(options) < _ENVIRONMENT_INDEX:
            environment = kwargs.get("env")
            kwargs["env"] = isolate_environment(os.environ if environment is None else environment)
        initialize(process, _replace_urls(args), *options, **kwargs)

    module.Popen.__init__ = initialize_process


def patch_os(module: Any) -> None:
    """Patch the functions of `os` that start a program."""
    for name in "system", "execv", "execve", "posix_spawn", "posix_spawnp":
        setattr(module, name, _wrap_system_call(getattr(module, name)))


def _wrap_system_call(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def call_isolated(*args: Any, **kwargs: Any) -> Any:
        arguments = [
            isolate_environment(value) if isinstance(value, Mapping) else _replace_urls(value)
            for value in args
        ]
        return call(*arguments, **kwargs)

    return call_isolated


def _replace_urls(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_replace_urls, value))
    return redirects.replace_urls(value) if isinstance(value, str) else value
