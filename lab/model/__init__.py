"""What happened in a run, as plain data. Nothing here starts a process."""

from lab.model.builder import InconsistentRecordError, RunBuilder, apply_recorded_events
from lab.model.entities import (
    FINAL_STATES,
    GREEN_POOLS,
    Attempt,
    Catch,
    Child,
    Effect,
    Frame,
    HandledException,
    Interrupt,
    Line,
    Process,
    Stack,
    Task,
    WorkerRecord,
    Write,
    find_application_frame,
)
from lab.model.run import Excerpt, RecordFields, Run, RunRecord

__all__ = [
    "FINAL_STATES",
    "GREEN_POOLS",
    "Attempt",
    "Catch",
    "Child",
    "Effect",
    "Excerpt",
    "Frame",
    "HandledException",
    "InconsistentRecordError",
    "Interrupt",
    "Line",
    "Process",
    "RecordFields",
    "Run",
    "RunBuilder",
    "RunRecord",
    "Stack",
    "Task",
    "WorkerRecord",
    "Write",
    "apply_recorded_events",
    "find_application_frame",
]
