"""`CeleryLab`: a subprocess client of `celery-lab run --json`."""

import dataclasses
import inspect
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from . import django_state, request
from .errors import FixtureError
from .results import JsonReport

_INSTALL_ADVICE = (
    "From a clone of Celery Timeout Lab, run `uv tool install --python 3.15 .`, which leaves this "
    "project's environment as it is. Or add the clone's .venv/bin to the end of PATH."
)


class CeleryLab:
    """Runs a task on a real worker in another process. The test process is never patched."""

    error_class: type[Exception] = FixtureError

    def __init__(
        self, import_roots: Sequence[str] = (), development_names: Collection[str] | None = None
    ) -> None:
        self._import_roots, self._development_names = import_roots, development_names

    def run(self, target: Any, **options: Any) -> Any:
        """Run a task, with the options of `lab.run`, and return the report."""
        __tracebackhide__ = True
        return self._build_report(self._request_runs(target, options, None))

    def assert_stops(self, target: Any, *, within: float, **options: Any) -> Any:
        """Fail unless a limit stops the task, and all that it started, `within` seconds.

        It also fails if the task never reaches a limit, swallows the timeout or crashes, or if
        the machine was too busy to tell. The other options are those of `lab.run`.
        """
        __tracebackhide__ = True
        if within is None:
            raise self.error_class("within must be a number of seconds, not None.")
        document = self._request_runs(target, options, within)
        for run in document["runs"]:
            if failure := run["stop_failure"]:
                raise AssertionError(f"On {run['pool']}, {failure}\n\n{document['summary']}")
        return self._build_report(document)

    def _build_report(self, document: Mapping[str, Any]) -> Any:
        return JsonReport(document)

    def _find_command(self) -> list[str]:
        directories = [sysconfig.get_path("scripts"), *os.get_exec_path()]
        if executable := shutil.which("celery-lab", path=os.pathsep.join(directories)):
            return [executable]
        raise FixtureError(f"The celery-lab command is not on PATH. {_INSTALL_ADVICE}")

    def _request_runs(self, target: Any, options: dict[str, Any], within: float | None) -> Any:
        __tracebackhide__ = True
        progress = options.pop("progress", None)
        options["python"] = options.get("python") or sys.executable
        try:
            command = [*self._find_command(), "run", "--json", "--pytest", "--"]
            with tempfile.TemporaryDirectory(prefix="celery-lab-test-") as name:
                message = request.Request(
                    format=request.FORMAT,
                    options=options,
                    within=within,
                    environment=self._prepare_environment(Path(name)),
                )
                try:
                    return _call_command([*command, _format_target(target)], message, progress)
                finally:
                    django_state.check_refusals(Path(name))
        except FixtureError as error:
            raise self.error_class(str(error)) from None

    def _prepare_environment(self, directory: Path) -> dict[str, str]:
        roots = [*self._import_roots, *django_state.find_import_roots()]
        python_path = os.pathsep.join(filter(None, [*roots, os.environ.get("PYTHONPATH")]))
        environment = django_state.write_test_state(directory, self._development_names)
        return environment | ({"PYTHONPATH": python_path} if python_path else {})


# The lab's own plugin stores a subclass here, which returns the lab's full report.
CLIENT_CLASS_KEY = pytest.StashKey[type[CeleryLab]]()


def _format_target(target: Any) -> str:
    """Return the command's TARGET for a string, a path or an imported task."""
    if isinstance(target, str | os.PathLike):
        return str(os.fspath(target))
    method = getattr(target, "run", None)
    function = inspect.unwrap(method) if inspect.isroutine(method) else None
    file = inspect.getsourcefile(function) if function else None
    if not function or not file or not os.path.isfile(file):
        raise FixtureError(
            f"Cannot run {target!r}: a worker must be able to import it. Give a case's name, "
            "'tasks.py:task', or a task that you have imported from a file."
        )
    is_global = getattr(function.__globals__.get(target.__name__), "name", None) == target.name
    return f"{os.path.relpath(file)}:{target.__name__ if is_global else target.name}"


def _serialize_request(message: request.Request) -> str:
    options = dict(message["options"])
    if "pool" in options:
        pools = options["pool"] if isinstance(options["pool"], list | tuple) else [options["pool"]]
        options["pool"] = [vars(pool) if dataclasses.is_dataclass(pool) else pool for pool in pools]
    if isinstance(options["python"], os.PathLike):
        options["python"] = os.fspath(options["python"])
    for name, value in {**options, "within": message["within"]}.items():
        try:
            json.dumps(value)
        except (TypeError, ValueError) as error:
            raise FixtureError(f"{name} must be JSON data, to reach the worker: {error}.") from None
    return json.dumps({**message, "options": options})


def _call_command(
    command: list[str], message: request.Request, progress: Callable[[int, int], None] | None
) -> Any:
    """Send `message` to `command`, and return the JSON that it prints."""
    request_line = _serialize_request(message)
    # The project's PYTHONPATH is for the workers: the command may run on another Python.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    read_descriptor, write_descriptor = os.pipe()
    with tempfile.TemporaryFile() as output_file:
        with open(read_descriptor, "rb") as command_input:
            process = subprocess.Popen(
                command,
                stdin=command_input,
                stdout=output_file,
                stderr=subprocess.PIPE,
                env=environment,
                errors="replace",
            )
        # After an exception, closing the pipe ends the command.
        with process, open(write_descriptor, "wb", buffering=0) as pipe:
            try:
                pipe.write(f"{request_line}\n".encode())
            except BrokenPipeError:
                process.wait()  # It has refused its arguments, and says why on standard error.
            diagnostics = _read_diagnostics(process, progress)
            process.wait()
        if process.returncode:
            raise FixtureError(_describe_failure(command[0], process.returncode, diagnostics))
        sys.stderr.write(diagnostics)
        output_file.seek(0)
        return json.load(output_file)


def _read_diagnostics(process: Any, progress: Callable[[int, int], None] | None) -> str:
    """Pass progress lines to `progress`, and return the rest of standard error."""
    lines = []
    for line in process.stderr:
        if not line.startswith(request.PROGRESS_PREFIX):
            lines.append(line)
        elif progress:
            progress(*map(int, line.removeprefix(request.PROGRESS_PREFIX).split()))
    return "".join(lines)


def _describe_failure(executable: str, status: int, diagnostics: str) -> str:
    if "--pytest" in diagnostics:
        return f"{executable} is from a release older than this fixture. {_INSTALL_ADVICE}"
    _, prefix, message = diagnostics.partition("celery-lab: ")
    return (message if prefix else f"{executable} exited with {status}:\n{diagnostics}").strip()
