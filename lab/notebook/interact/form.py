"""The fields of `lab.interact`, and the run that their values describe."""

import ast
import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict

from lab.errors import LabError, make_unknown_name_error
from lab.notebook.interact.parameters import find_parameters
from lab.runner import targets
from lab.runner.config import POOLS, RunConfig, TaskCall

# This keeps a task's parameter apart from a setting of the same name.
_ARGUMENT_PREFIX = "argument:"


class Field(TypedDict):
    name: str
    label: str
    kind: Literal["select", "number", "literal", "checkbox"]
    options: NotRequired[Sequence[str]]
    placeholder: NotRequired[str]


class Form:
    """`initial_config` has the initial settings. `tasks` are resolved again for every run."""

    def __init__(self, tasks: Sequence[Any], app: str | None, initial_config: RunConfig) -> None:
        self._tasks = {targets.resolve_target(task, app).label: task for task in tasks}
        self._app, self._config = app, initial_config
        (self._worker,) = initial_config.workers.values()
        call = initial_config.call
        # By field name: the text of a field, or the state of a checkbox.
        self.values: dict[str, str | bool] = {
            "task": initial_config.target.label,
            "pool": self._worker.pool,
            "time_limit": _format_number(call.time_limit),
            "soft_time_limit": _format_number(call.soft_time_limit),
            "backend_latency": _format_number(initial_config.backend_latency_ms),
            "guard": self._worker.guard,
            "args": repr(list(call.args)),
            "kwargs": repr(call.kwargs),
        }
        for label in reversed(self._tasks):
            self._bind_arguments(self._resolve_target(label), call)

    def _bind_arguments(self, target: targets.Target, call: TaskCall) -> None:
        parameters = find_parameters(target)
        if parameters is None:
            return
        names = [name for name, (_, is_keyword_only) in parameters.items() if not is_keyword_only]
        if len(call.args) > len(names):
            raise LabError(
                f"args has {len(call.args)} values, but {target.label} takes {len(names)}."
            )
        arguments = dict(zip(names, call.args, strict=False))
        for name, value in call.kwargs.items():
            if name not in parameters:
                raise make_unknown_name_error("parameter", name, parameters, f" in {target.label}")
            if name in arguments:
                raise LabError(f"Both args and kwargs have a value for {name}.")
            arguments[name] = value
        self.values |= {_ARGUMENT_PREFIX + name: repr(value) for name, value in arguments.items()}

    def _resolve_target(self, label: object) -> targets.Target:
        if label not in self._tasks:
            raise make_unknown_name_error("task", label, self._tasks)
        return targets.resolve_target(self._tasks[str(label)], self._app)

    def resolve_target(self) -> targets.Target:
        """Return the latest definition of the selected task."""
        return self._resolve_target(self.values["task"])

    def list_fields(self) -> list[Field]:
        fields: list[Field] = [
            {"name": "task", "label": "Task", "kind": "select", "options": list(self._tasks)},
            {"name": "pool", "label": "Pool", "kind": "select", "options": POOLS},
            _make_number_field("time_limit", "time_limit (s)", "the task's own"),
            _make_number_field("soft_time_limit", "soft_time_limit (s)", "the task's own"),
            _make_number_field("backend_latency", "Backend latency (ms)", "0"),
        ]
        parameters = find_parameters(self.resolve_target())
        if parameters is None:
            fields += [_make_literal_field("args", "[]"), _make_literal_field("kwargs", "{}")]
        for name, (default, _) in (parameters or {}).items():
            fields.append(_make_literal_field(_ARGUMENT_PREFIX + name, default or "required"))
        fields.append({"name": "guard", "label": "Guard (gevent only)", "kind": "checkbox"})
        return fields[len(self._tasks) == 1 :]

    def replace_values(self, values: Mapping[str, Any]) -> Form:
        """Return a copy with Python `values`, by the name of a setting or of a parameter."""
        form = copy.copy(self)
        form.values = dict(self.values)
        if "task" in values:
            form.values["task"] = targets.resolve_target(values["task"], self._app).label
        fields = {
            field["name"].removeprefix(_ARGUMENT_PREFIX): field
            for field in reversed(form.list_fields())
        }
        for name in values.keys() - {"task"}:
            if name not in fields:
                raise make_unknown_name_error("control", name, fields)
            kind, value = fields[name]["kind"], values[name]
            if kind == "number":
                value = _format_number(value)
            form.values[fields[name]["name"]] = repr(value) if kind == "literal" else value
        return form

    def build_config(self) -> RunConfig:
        """Return the run that `values` describes. Raise `LabError` for a bad value."""
        target = self.resolve_target()
        worker = replace(
            self._worker, pool=str(self.values["pool"]), guard=bool(self.values["guard"])
        )
        limits = map(self._parse_number, ("time_limit", "soft_time_limit"))
        return replace(
            self._config,
            target=target,
            workers={"worker": worker},
            call=TaskCall(*self._parse_arguments(target), *limits),
            backend_latency_ms=self._parse_number("backend_latency") or 0,
        )

    def _parse_arguments(self, target: targets.Target) -> tuple[Any, Any]:
        parameters = find_parameters(target)
        if parameters is None:
            return (
                self._parse_literal("args") if self._get_text("args") else [],
                self._parse_literal("kwargs") if self._get_text("kwargs") else {},
            )
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for index, (name, (default, is_keyword_only)) in enumerate(parameters.items()):
            if not self._get_text(_ARGUMENT_PREFIX + name):
                if default is None:
                    raise LabError(f"{name} needs a value: {target.label} has no default for it.")
            elif index == len(args) and not is_keyword_only:
                args.append(self._parse_literal(_ARGUMENT_PREFIX + name))
            else:
                kwargs[name] = self._parse_literal(_ARGUMENT_PREFIX + name)
        return args, kwargs

    def _get_text(self, name: str) -> str:
        return str(self.values.get(name, "")).strip()

    def _parse_number(self, name: str) -> float | None:
        text = self._get_text(name)
        try:
            return float(text) if text else None
        except ValueError:
            raise LabError(f"{name} must be a number, such as 1.5, not {text!r}.") from None

    def _parse_literal(self, name: str) -> Any:
        text = self._get_text(name)
        try:
            return ast.literal_eval(text)
        except SyntaxError, ValueError, TypeError, MemoryError, RecursionError:
            raise LabError(
                f"{name.removeprefix(_ARGUMENT_PREFIX)} must be a Python literal, such as 3, "
                f'"text" in quotes or [1, 2], not: {text[:200]}'
            ) from None


def _format_number(value: object) -> str:
    return "" if value is None else str(value).removesuffix(".0")


def _make_number_field(name: str, label: str, placeholder: str) -> Field:
    return {"name": name, "label": label, "kind": "number", "placeholder": placeholder}


def _make_literal_field(name: str, placeholder: str) -> Field:
    label = name.removeprefix(_ARGUMENT_PREFIX)
    return {"name": name, "label": label, "kind": "literal", "placeholder": placeholder}
