"""Follow one attempt's call stack through its observations, and caption each line and wait."""

from collections import deque
from collections.abc import Iterator

from lab.model import Attempt, Interrupt, Line, Stack
from lab.rendering.replay import prose
from lab.rendering.replay.moment import Moment
from lab.rendering.replay.observations import Handling, Observation, Pause
from lab.rendering.replay.propagation import ExceptionFollower
from lab.rendering.replay.schema import Prose
from lab.rendering.replay.source import SourceListing
from lab.rendering.replay.stack_state import StackState, count_common_calls

# A call that starts this soon after its line needs no step of its own for that line.
_PROMPT_CALL_SECONDS = 0.03


class CallStackFollower:
    def __init__(self, attempt: Attempt, task_name: str, source: SourceListing) -> None:
        self._state = StackState(attempt, task_name, source)
        self._exceptions = ExceptionFollower(self._state)
        self._reported_waits: set[Stack] = set()
        self._is_in_reported_loop = False

    def build_moments(self, observations: list[Observation], start_caption: Prose) -> list[Moment]:
        state = self._state
        state.add_moment("start", start_caption, "work")
        observations = list(self._skip_continuation_lines(observations))
        later_lines = deque(item for item in observations if isinstance(item, Line))
        for observation in observations:
            state.at = observation.at
            match observation:
                case Line():
                    self._follow_line(later_lines.popleft(), later_lines)
                case Pause():
                    self._follow_pause(observation)
                case Interrupt():
                    self._exceptions.raise_interrupt(observation)
                case Handling():
                    self._exceptions.follow_handling(observation)
        if state.attempt.ended_at is not None:
            state.at = state.attempt.ended_at
            self._end_body()
        return state.moments

    def _skip_continuation_lines(self, observations: list[Observation]) -> Iterator[Observation]:
        """A statement that spans several lines is one step."""
        state, previous_key = self._state, None
        for item in observations:
            if isinstance(item, Line):
                key = state.collapse_stack(item.stack), item.handling, item.unwinding
                is_continuation = key == previous_key and state.source.is_multiline(item.stack[-1])
                previous_key = key
                if is_continuation and item.omits != "lines":
                    continue
            yield item

    def _follow_line(self, line: Line, later_lines: deque[Line]) -> None:
        state, exception = self._state, line.handling
        next_line = later_lines[0] if later_lines else None
        stack = state.collapse_stack(line.stack)
        if line.unwinding and state.path is None:  # A `with` exits before its exception is seen.
            next_seen = next((item for item in later_lines if not item.unwinding), None)
            if next_seen is not None:
                exception = next_seen.handling
            else:
                self._exceptions.raise_final_exception(stack)
        if exception is not None:
            self._exceptions.resume_or_raise(exception, stack)
        if (path := state.path) is not None:
            if exception is not None or line.unwinding:
                self._exceptions.follow_line(path, line, next_line)
                return
            is_callee = len(stack) > count_common_calls(stack, path.stack) > 0
            if is_callee and path.clause is None and stack[-1].function == "__del__":
                return
            self._exceptions.drop_exception(stack)
        previous_frames, state.stack = state.get_application_frames(state.stack), stack
        state.end_running_clauses()
        state.add_moment("line", self._describe_line(line, previous_frames))
        self._is_in_reported_loop = line.omits == "repeats"

    def _describe_line(self, line: Line, previous_frames: Stack) -> Prose:
        state = self._state
        frames, frame = state.get_application_frames(state.stack), state.stack[-1]
        function, statement = prose.format_function(frame), prose.format_statement(frame)
        is_repeat, clause = state.is_repeat(), state.source.find_clause(frame)
        if line.omits == "lines":
            return f"{function} runs {statement}; the lines after this one are not recorded."
        if line.omits:
            caption = f"{function} runs this code again and again; the repeats are not shown."
            return "" if self._is_in_reported_loop else caption
        if len(frames) > len(previous_frames) > 0 and not is_repeat:
            if line.at - state.moments[-1].at < _PROMPT_CALL_SECONDS:
                state.hide_last_line()
            suffix = "" if frame.source == "try:" else f", which runs {statement}"
            return f"{prose.format_function(frames[-2])} calls {function}{suffix}."
        if clause and clause.kind == "with" and 0 < len(frames) <= len(previous_frames):
            previous_line = previous_frames[len(frames) - 1].line
            if previous_line != clause.line and clause.contains_line(previous_line):
                state.mark_clause(frame, clause, "running", "work")
                subject = "An exception" if line.unwinding else function
                return f"{subject} leaves the `with` block, which runs its `__exit__`."
        if is_repeat or frame.source == "try:":
            return ""
        if clause and clause.kind == "finally":
            state.mark_clause(frame, clause, "running", "work")
            return f"The `finally` block of {function} runs {statement}."
        return f"{function} runs {statement}."

    def _follow_pause(self, pause: Pause) -> None:
        state, attempt = self._state, self._state.attempt
        stack = state.collapse_stack(pause.stack)
        frames, previous_frames = map(state.get_application_frames, (stack, state.stack))
        is_child = bool(attempt.children) and not count_common_calls(frames, previous_frames)
        if not frames or is_child or (state.path and state.path.clause is None):
            if pause.kind == "block":
                task = prose.format_code(attempt.task.short_name)
                subject = f"A child greenlet of {task}" if is_child else task
                state.add_moment("block", f"{subject} blocks the event loop.", "late")
            return
        self._exceptions.drop_if_handler_ended(stack)
        last, state.stack = state.moments[-1], stack
        function, statement = prose.format_function(frames[-1]), prose.format_statement(frames[-1])
        if pause.kind == "block":
            source = frames[-1].source
            is_call = "(" in source and not source.startswith(("for ", "while "))
            action = f"does not yield in {statement}" if is_call else "computes without yielding"
            caption = f"{function} {action}, so it blocks the event loop."
            state.add_moment("block", caption, "late")
        elif pause.kind == "wait":
            is_new_line = frames == previous_frames and last.kind == "line" and bool(last.caption)
            is_new_line = is_new_line and not self._is_in_reported_loop
            if is_new_line:
                state.hide_last_line()
            reason = prose.find_wait_reason(pause.stack)
            caption = f"{function} yields to the event loop in {statement}, and waits"
            caption += f" for {reason}." if reason else "."
            state.add_moment("wait", caption * (is_new_line or frames not in self._reported_waits))
            self._reported_waits.add(frames)
        else:
            state.add_moment("sample", "")

    def _end_body(self) -> None:
        state, attempt = self._state, self._state.attempt
        if not (attempt.finished or attempt.failed_by_guard):
            self._exceptions.leave_body()
            return
        if state.path is not None:
            self._exceptions.drop_exception(())
        state.stack = ()
        state.end_running_clauses()
        task = prose.format_code(state.task_name + "()" * (" #" not in state.task_name))
        overrun = prose.compute_overrun(attempt, state.at)
        lateness = f", {overrun:.1f} s past its limit" if overrun else ""
        if attempt.finished:
            state.add_moment("end", f"{task} returns{lateness}.", "late" if lateness else "ink")
        else:
            lateness = lateness or " after its limit"
            caption = f"{task} ends{lateness}, so the guard fails it with `{attempt.exception}`."
            state.add_moment("end", caption, "late")
