"""Caption an exception from its raise, through each frame and handler, to its end."""

import re

from lab.analysis.detectors.exception_handlers import find_swallowing_handler
from lab.model import GREEN_POOLS, Frame, HandledException, Interrupt, Line, Stack
from lab.rendering.replay import prose
from lab.rendering.replay.exception_path import INTERRUPT_LINEAGES, ExceptionPath
from lab.rendering.replay.observations import Handling
from lab.rendering.replay.schema import Prose
from lab.rendering.replay.source import Clause
from lab.rendering.replay.stack_state import StackState, count_common_calls, is_application_frame

_EARLY_EXIT_PATTERN = re.compile(r"(^|: )(return|break|continue)\b")
_RERAISE_PATTERN = re.compile(r"(raise [\w.]+( from \w+)?|raise_with_context\(\w+\))$")


class ExceptionFollower:
    def __init__(self, state: StackState) -> None:
        self._state = state
        self._paths: dict[HandledException | Interrupt, ExceptionPath] = {}

    # Raising

    def raise_interrupt(self, interrupt: Interrupt) -> None:
        state, attempt = self._state, self._state.attempt
        handled = (item for item in attempt.handled_exceptions if item.interrupt is interrupt)
        escaped_lineage = attempt.exception_mro if interrupt is attempt.escaped else []
        lineage = next((item.lineage for item in handled), escaped_lineage)
        self.drop_if_handler_ended(state.collapse_stack(interrupt.stack))
        lineage = lineage or INTERRUPT_LINEAGES.get(interrupt.exception, [interrupt.exception])
        path = self._start_path(lineage, interrupt.stack, interrupt)
        self._paths[interrupt] = path
        first = next(item for item in attempt.interrupts if item.role == interrupt.role)
        if interrupt.role == "retry":
            subject = "`retry()`"
        elif attempt.worker and attempt.worker.pool == "prefork":
            signal = "SIGUSR1" if interrupt.role == "soft" else "SIGTERM"
            subject = f"The parent sends {signal}, and the child's signal handler"
            if interrupt.role == "soft" and prose.is_signal_delayed(attempt):
                subject = "The call returns, so the child's signal handler finally runs, and"
        elif attempt.worker and attempt.worker.guarded:
            subject = "The guard"
        else:
            subject = "The event loop runs the timer, which"
        again = " again" * (interrupt is not first)
        state.add_moment(
            "raise", f"{subject} raises {path.name}{again}{self._format_origin()}.", "late"
        )

    def resume_or_raise(self, exception: HandledException, stack: Stack) -> None:
        """Make `exception` the current one. If it is an outer one, the inner has been handled."""
        state, key = self._state, exception.interrupt or exception
        path = state.path
        if path and path.clause and path.clause.is_star and _is_in_handler(stack, path):
            # The body of an `except*` clause handles a new group, with the part that matched.
            is_part = "builtins.BaseExceptionGroup" in exception.lineage
            if is_part and stack[path.depth].line <= path.clause.first_body_line:
                self._paths.setdefault(key, path)
        if key not in self._paths:
            self._paths[key] = self._raise_exception(
                exception.lineage, exception.stack, exception.interrupt
            )
        elif state.path is not self._paths[key]:
            if state.path is not None:
                self.drop_exception(())
            state.path = self._paths[key]

    def raise_final_exception(self, stack: Stack) -> None:
        """Raise the exception with which the body ends, if it passes through `stack`'s calls."""
        attempt = self._state.attempt
        traceback = self._state.collapse_stack(attempt.traceback)
        if attempt.escaped is None and count_common_calls(stack, traceback) == len(stack):
            self._raise_exception(attempt.exception_mro, attempt.traceback, None)

    def _raise_exception(
        self, lineage: list[str], stack: Stack, interrupt: Interrupt | None
    ) -> ExceptionPath:
        state, earlier = self._state, self._state.path
        last_raise = _drop_earlier_raises(stack)
        path = self._start_path(lineage, last_raise, interrupt)
        again = " again" * bool(state.get_application_frames(stack[len(last_raise) :]))
        origin = self._format_origin() if stack else ""
        caption = f"{path.name} is raised{again}{origin}"
        if stack and path.stack[-1].source.startswith("raise"):
            caption = f"{prose.format_function(path.stack[-1])} raises {path.name}{again}"
            state.hide_last_line()
        elif self._is_revoke(path):
            caption = f"The worker kills the revoked task's greenlet, which raises {path.name}"
            caption += origin
        caption += f", while {earlier.name} is being handled." if earlier and not again else "."
        state.add_moment("raise", caption, "late")
        return path

    def _is_revoke(self, path: ExceptionPath) -> bool:
        is_revoked = "REVOKED" in self._state.attempt.task.states
        return is_revoked and path.hierarchy[0] == "GreenletExit"

    def _start_path(
        self, lineage: list[str], stack: Stack, interrupt: Interrupt | None
    ) -> ExceptionPath:
        state = self._state
        state.stack = state.collapse_stack(stack) or state.stack
        state.marks.clear()
        state.hit_stacks.clear()
        state.path = ExceptionPath(lineage, state.stack, len(state.stack) - 1, interrupt)
        return state.path

    def _format_origin(self) -> Prose:
        stack = self._state.stack
        frames = self._state.get_application_frames(stack)
        if not frames:
            return ""
        return (
            f" {'at' if frames[-1] is stack[-1] else 'inside'} {prose.format_statement(frames[-1])}"
        )

    # Propagating

    def _unwind_stack(self, path: ExceptionPath, depth: int) -> None:
        """Move `path` up to the frame at `depth`, with a step for each frame."""
        state, previous_caption = self._state, ""
        if path.depth > max(depth, -1) and path.status == "caught":
            path.status = "re-raised"
            state.add_moment("reraise", f"The handler re-raises {path.name}.", "late")
        while path.depth > max(depth, -1):
            exited = path.stack[path.depth]
            path.depth -= 1
            path.status, path.clause, path.matched_class = "propagating", None, None
            state.stack = path.stack[: path.depth + 1]
            state.end_running_clauses()
            caption = f"{path.name} propagates out of {prose.format_function(exited)}"
            if path.depth < 0:
                path.status = "reached Celery"
                subject = "this attempt" if "Retry" in path.hierarchy else "the task"
                state.add_moment("end", f"{caption} and reaches Celery: {subject} has stopped.")
                return
            caller = path.stack[path.depth]
            if caller.function == exited.function:
                caption = (
                    f"{path.name} propagates through the calls of {prose.format_function(caller)}."
                )
            else:
                caption += f", up to {prose.format_function(caller)}."
            state.add_moment("propagate", caption * (caption != previous_caption), "late")
            previous_caption = caption

    def follow_line(self, path: ExceptionPath, line: Line, next_line: Line | None) -> None:
        """Follow a line that runs while `path` is propagating or being handled."""
        state = self._state
        stack = state.collapse_stack(line.stack)
        depth, frame = len(stack) - 1, stack[-1]
        # A `with` block inside the handler is being left by another exception.
        is_nested = (
            path.clause is not None and path.clause.kind != "with" and path.status != "re-raised"
        )
        is_nested = is_nested and line.unwinding and _is_in_handler(stack, path)
        self._unwind_stack(path, count_common_calls(stack, path.stack) - 1)
        is_same_line = stack == state.stack and path.clause is not None
        state.stack = stack
        if depth <= path.depth:
            path.stack = stack + path.stack[len(stack) :]
        clause = state.source.find_clause(frame)
        if clause and (depth, clause) not in path.tested_clauses and not is_nested:
            if clause.kind == "except" and clause.line == frame.line:
                is_matched = self._is_matched(path, clause, next_line)
                self._test_except_clause(path, clause, is_matched)
                return
            if clause.kind == "finally" or (clause.kind == "with" and line.unwinding):
                self._enter_cleanup(path, clause)
                return
        if line.unwinding or is_same_line:
            return
        statement = frame.source.partition("  #")[0]
        if statement == "raise" or (path.clause and statement == f"raise {path.clause.alias}"):
            path.status = "re-raised"
            state.add_moment("reraise", f"`{statement}` re-raises {path.name}.", "late")
            return
        subject = "The `finally` block" if clause and clause.kind == "finally" else "The handler"
        if depth > path.depth:
            subject = f"While {path.name} is being handled, {prose.format_function(frame)}"
        is_shown = not state.is_repeat() and not line.omits and frame.source != "try:"
        state.add_moment("line", f"{subject} runs {prose.format_statement(frame)}." * is_shown)

    def follow_handling(self, handling: Handling) -> None:
        """Follow a handler whose lines were not recorded."""
        state, frame = self._state, handling.catch.frame
        if handling.interrupt not in self._paths:
            self.raise_interrupt(handling.interrupt)
        path = self._paths[handling.interrupt]
        if path is not state.path:
            return
        depths = range(path.depth, -1, -1) if is_application_frame(frame, state.attempt) else ()
        depth = next(
            (index for index in depths if _is_same_function(path.stack[index], frame)), None
        )
        if depth is not None:
            self._unwind_stack(path, depth)
            state.stack = (*path.stack[:depth], frame)
            path.stack = state.stack + path.stack[depth + 1 :]
            clause = state.source.find_clause(frame)
            if clause and (depth, clause) not in path.tested_clauses:
                if clause.kind == "except":
                    is_matched = handling.has_entered_body(clause.header_line_count)
                    if _has_inline_body(frame) and clause.header_line_count == 1:
                        is_matched |= handling.catch.named or bool(path.find_named_class(clause))
                    self._test_except_clause(path, clause, is_matched)
                else:
                    self._enter_cleanup(path, clause)
        if handling.is_drop:
            self.drop_exception(())

    # Handling

    def _is_matched(self, path: ExceptionPath, clause: Clause, next_line: Line | None) -> bool:
        """The next line shows whether the clause's body ran. Else the names of its classes do."""
        state = self._state
        if not clause.is_star and path.find_named_class(clause) in ("Exception", "BaseException"):
            return True
        if next_line is None or clause.first_body_line == clause.line:
            is_dropped = state.attempt.finished if next_line is None else not next_line.handling
            return is_dropped or path.find_named_class(clause) is not None
        next_stack, depth = state.collapse_stack(next_line.stack), len(state.stack) - 1
        is_same_call = count_common_calls(state.stack, next_stack) > depth
        return is_same_call and clause.contains_line(next_stack[depth].line)

    def _test_except_clause(self, path: ExceptionPath, clause: Clause, is_matched: bool) -> None:
        state = self._state
        frame, depth = state.stack[-1], len(state.stack) - 1
        path.tested_clauses.add((depth, clause))
        if is_matched:
            reason = path.explain_match(clause)
            path.status, path.matched_class = "caught", path.find_named_class(clause)
            if depth == path.depth or path.clause is None:
                path.clause = clause
            state.mark_clause(frame, clause, "matched", "late", reason)
            subject = f"The handler in {prose.format_function(frame)}"
            state.add_moment("catch", f"{subject} catches {path.name}, because {reason}.", "late")
        else:
            reason = path.explain_skip(clause)
            if depth == path.depth and not (path.clause and clause.is_star):
                path.status, path.clause = "propagating", None
            state.end_running_clauses()
            state.mark_clause(frame, clause, "skipped", "muted", reason)
            header = prose.format_code(f"except{'*' * clause.is_star} {clause.classes}:", 72)
            state.add_moment("skip", f"{header} is skipped, because {reason}.")

    def _enter_cleanup(self, path: ExceptionPath, clause: Clause) -> None:
        state = self._state
        frame, depth = state.stack[-1], len(state.stack) - 1
        path.tested_clauses.add((depth, clause))
        if depth == path.depth:
            path.status, path.clause, path.matched_class = "pending", clause, None
            state.end_running_clauses()
        state.mark_clause(frame, clause, "running", "work")
        caption = f"{path.name} leaves the `with` block, which runs its `__exit__`."
        if clause.kind == "finally":
            statement = "" if frame.line == clause.line else f" {prose.format_statement(frame)}"
            caption = f"With {path.name} still pending, the `finally` block runs{statement}."
        state.add_moment("cleanup", caption)

    # Ending

    def drop_if_handler_ended(self, stack: Stack) -> None:
        path = self._state.path
        if path and path.interrupt:  # Format 1 does not say where a handler ends, but when.
            catch = path.interrupt.dropped
            if catch is None or catch.at > self._state.at:
                return
        if path and path.clause and not _is_in_handler(stack, path):
            self.drop_exception(stack)

    def drop_exception(self, next_stack: Stack) -> None:
        """The current exception is no longer being handled. The body goes on at `next_stack`."""
        state, path = self._state, self._state.path
        assert path is not None
        interrupt, clause = path.interrupt, path.clause
        is_fault = bool(interrupt and find_swallowing_handler(state.attempt, interrupt))
        is_fault |= self._is_revoke(path) or bool(interrupt and interrupt.role == "terminate")
        verb = "swallows" if is_fault else "handles"
        catch = interrupt.dropped if interrupt else None
        if interrupt and catch and not is_application_frame(catch.frame, state.attempt):
            if clause is None or clause.kind != "with":
                clause = None
                self._unwind_stack(path, self._find_library_depth(interrupt.stack, catch.frame))
        elif interrupt is None and (depth := self._find_catching_library(path, next_stack)):
            clause = None
            self._unwind_stack(path, depth)
        elif clause is None and next_stack:
            self._unwind_stack(path, count_common_calls(next_stack, path.stack))
        if clause is None:
            subject = prose.format_function(catch.frame) if catch else "A library"
            if catch and catch.frame.library:
                subject += f" in {prose.format_package(catch.frame)}"
            caption = f"{subject} {verb} {path.name}, which goes no further."
        elif clause.kind == "except":
            caption = f"The handler ends without `raise`, so it {verb} {path.name}"
            caption += self._describe_consequence(interrupt) if is_fault else "."
        elif clause.kind == "finally":
            caption = f"The `finally` block exits early, which discards {path.name}."
        else:
            caption = f"The context manager suppresses {path.name}, and the task goes on."
        path.status = "swallowed" if is_fault else "handled"
        if clause is not None and path.depth >= 0:
            reason = path.explain_match(clause) if clause.kind == "except" else ""
            frame = path.stack[path.depth]
            state.mark_clause(frame, clause, path.status, "late" if is_fault else "muted", reason)
        state.add_moment("drop", caption, "late" if is_fault else "ink")
        state.path = None

    def _find_catching_library(self, path: ExceptionPath, next_stack: Stack) -> int | None:
        """Return the depth of the library call that `path` reached, if its clause let it go on."""
        clause, attempt = path.clause, self._state.attempt
        if clause is None or path.depth < 0 or path.status == "caught":
            return None
        is_same_call = count_common_calls(next_stack, path.stack) > path.depth
        if clause.kind == "with" and is_same_call:
            return None
        if clause.kind == "finally" and _EARLY_EXIT_PATTERN.search(path.stack[path.depth].source):
            return None
        depths = range(path.depth - 1, 0, -1)
        return next(
            (depth for depth in depths if not is_application_frame(path.stack[depth], attempt)),
            None,
        )

    def _describe_consequence(self, interrupt: Interrupt | None) -> Prose:
        worker = self._state.attempt.worker
        is_timer = worker is not None and worker.pool in GREEN_POOLS and not worker.guarded
        if is_timer and interrupt is not None and interrupt.role == "hard":
            return "; the timer fires only once, so the task has no limit now."
        return ", and the task goes on."

    def _find_library_depth(self, stack: Stack, frame: Frame) -> int:
        """Return the index, in the collapsed `stack`, of the library calls that hold `frame`."""
        for index in range(len(stack), 0, -1):
            if _is_same_function(stack[index - 1], frame):
                return max(len(self._state.collapse_stack(stack[:index])) - 1, 0)
        return len(stack)

    def leave_body(self) -> None:
        """Move the exception with which the body ended up to Celery."""
        state, attempt, path = self._state, self._state.attempt, self._state.path
        escaped = attempt.escaped
        is_inner = path and not path.interrupt and escaped in self._paths
        if path and is_inner and self._find_catching_library(path, ()):
            self.drop_exception(())
        if escaped and escaped.role == "retry" and not state.get_application_frames(escaped.stack):
            subject = path.name if path and path.status != "caught" else "An exception"
            state.stack, state.path = (), None
            state.end_running_clauses()
            task = prose.format_code(f"{attempt.task.short_name}()")
            state.add_moment("end", f"{subject} leaves {task}, and `autoretry_for` raises `Retry`.")
            return
        if attempt.escaped is not None and attempt.escaped in self._paths:
            path = state.path = self._paths[attempt.escaped]
        elif path is None or path.hierarchy[0] != attempt.exception or path.status == "caught":
            path = self._raise_exception(attempt.exception_mro, attempt.traceback, attempt.escaped)
        if path.depth < 0:
            state.add_moment("end", f"{path.name} reaches Celery: the task has stopped.")
        self._unwind_stack(path, -1)


def _drop_earlier_raises(traceback: Stack) -> Stack:
    """The traceback of an exception that is raised again keeps the frames of earlier raises."""
    indexes = (index for index, item in enumerate(traceback) if _RERAISE_PATTERN.match(item.source))
    return traceback[: next(indexes, len(traceback)) + 1]


def _has_inline_body(header: Frame) -> bool:
    return not header.source.partition("  #")[0].endswith(":")


def _is_same_function(frame: Frame, other: Frame) -> bool:
    return (frame.file, frame.function) == (other.file, other.function)


def _is_in_handler(stack: Stack, path: ExceptionPath) -> bool:
    if path.clause is None or not 0 <= path.depth < count_common_calls(stack, path.stack):
        return False
    return path.clause.contains_line(stack[path.depth].line)
