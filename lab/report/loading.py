"""Read a saved report, and validate its records against the types of the protocol."""

import json
import os
from os import PathLike
from typing import Annotated, Any, TypedDict, get_args, get_type_hints

import msgspec

from celery_timeout_agent.protocol import Event
from lab.errors import LabError
from lab.model import RecordFields, RunRecord
from lab.report.saved_format import FORMAT

MAX_FILE_BYTES = 512 * 2**20
# The bounds exclude NaN and infinity, and include the latest ETA that a message can have.
_Seconds = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
_Limit = Annotated[float, msgspec.Meta(ge=-1e12)]  # A task may set an infinite limit.
# The fields whose saved values are validated against another type than the protocol's, by name or
# by event kind and name. Celery passes some values from a task's code to the probe unchecked, such
# as the state None of `update_state(meta=...)`.
_TYPE_OVERRIDES: dict[str, Any] = {
    **dict.fromkeys(["t", "due", "timer", "since", "seconds"], _Seconds),
    **dict.fromkeys(["started.soft", "started.hard"], _Limit | bool | None),
    **dict.fromkeys(["retries", "sent.queue", "sent.arguments"], Any),
    **dict.fromkeys(["writing.state", "limit.seconds"], Any),
    "turns": list[tuple[int, _Seconds, _Seconds, int]],
}


def _build_schema(kind: str, event_type: Any) -> type[msgspec.Struct]:
    fields: list[Any] = []
    for name, declared_type in get_type_hints(event_type).items():
        field_type = _TYPE_OVERRIDES.get(f"{kind}.{name}", _TYPE_OVERRIDES.get(name, declared_type))
        is_required = name in event_type.__required_keys__
        fields.append((name, field_type) if is_required else (name, field_type, None))
    return msgspec.defstruct(event_type.__name__, fields, kw_only=True)


# msgspec does not support a union of TypedDicts, so each event is validated by its kind.
_EVENT_SCHEMAS = {
    kind: _build_schema(kind, event_type)
    for event_type in get_args(Event)
    for kind in get_args(event_type.__annotations__["kind"])
}


class _EventHeader(TypedDict):
    kind: str
    t: float


class _RecordOutline(RecordFields):
    backend_latency_ms: _Seconds
    events: list[_EventHeader]


class _RunOutline(TypedDict):
    record: _RecordOutline


class _ReportOutline(TypedDict):
    runs: Annotated[list[_RunOutline], msgspec.Meta(min_length=1)]


def read_records(file: str | PathLike[str]) -> list[RunRecord]:
    """Return the record of each run in `file`. Raise `LabError` if it is not a valid report."""
    saved = _read_json(file)
    version = saved.get("format") if isinstance(saved, dict) else None
    if not isinstance(version, int):
        raise LabError(f"{file} is not a saved run. Make one with `celery-lab run --json`.")
    if version > FORMAT:
        raise LabError(
            f"{file} has format {version}, and this release reads up to {FORMAT}. Upgrade the lab."
        )
    try:
        msgspec.convert(saved, _ReportOutline)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LabError(f"{file} is damaged: {error}.") from None
    records: list[RunRecord] = [run["record"] for run in saved["runs"]]
    for run_index, record in enumerate(records):
        for event_index, event in enumerate(record["events"]):
            if problem := _describe_invalid_event(event):
                location = f"event {event_index} of run {run_index}"
                raise LabError(f"{file} is damaged: {location} is invalid: {problem}.")
    return records


def _read_json(file: str | PathLike[str]) -> Any:
    try:
        with open(file, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size  # 0 for a pipe.
            content = stream.read(MAX_FILE_BYTES + 1) if size <= MAX_FILE_BYTES else b""
        if max(size, len(content)) > MAX_FILE_BYTES:
            raise LabError(f"{file} is larger than {MAX_FILE_BYTES >> 20} MB, a saved run's limit.")
        return json.loads(content)
    except OSError as error:
        raise LabError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise LabError(f"{file} is not a saved run: its JSON is damaged ({error}).") from None


def _describe_invalid_event(event: Event) -> str | None:
    if event["kind"] not in _EVENT_SCHEMAS:
        return f"unknown kind {event['kind']!r}"
    try:
        msgspec.convert(event, _EVENT_SCHEMAS[event["kind"]])
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return None
