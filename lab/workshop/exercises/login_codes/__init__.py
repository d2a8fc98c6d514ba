"""One task's CPU work starves the other tasks on its worker."""

from collections.abc import Iterator
from random import Random

from lab.rendering import formatting
from lab.workshop.checking.expectations import Expectation, expect_limit, expect_success
from lab.workshop.checking.scenario import generate_token
lazy from lab.workshop.checking.context import CheckContext
lazy from lab.workshop.checking.scenario_run import Job, ScenarioRun

LESSON = "03-one-task-stalls-the-worker"
MINUTES = 8
MISCONCEPTION = (
    "The task that is late is the task at fault, and a free slot means that a task can run. All "
    "of a gevent worker's slots share one thread."
)
HINTS = (
    "`send_code` is the victim. Who has the event loop while it waits to start?",
    "`render` is one call, so there is nowhere in it to yield. It has to run in another process.",
    'Send `build_report` to the prefork worker: `@app.task(queue="cpu")`.',
)
_GATEWAY_URL = "https://sms.example/555-0100"
_RENDER_SECONDS = 1.3


class ExerciseScenario:
    def __init__(self, rng: Random) -> None:
        self._figures = generate_token(rng)
        self._code = f"{rng.randrange(10**6):06}"

    def run(self, context: CheckContext) -> None:
        with context.start_workers(
            prefork=True,
            costs={self._figures: _RENDER_SECONDS},
            replies={_GATEWAY_URL: [{"status": 200}]},
        ):
            context.send_task("build_report", "May", "May", self._figures)
            context.wait_for_calls(("render", self._figures))
            context.send_task("send_code", "555-0100", "555-0100", self._code)

    def evaluate_run(self, run: ScenarioRun) -> Iterator[Expectation]:
        report, login = run.get_job("May"), run.get_job("555-0100")
        yield expect_limit(login, 0.5)
        was_rendered = bool(run.get_call_values("computed", self._figures))
        yield expect_success(
            "The report is saved",
            report,
            run.get_rows("May") if was_rendered else "no call of render",
            [f"%PDF {self._figures}"],
            _choose_report_hint(report),
            margin_seconds=_RENDER_SECONDS,
        )
        messages = run.get_call_values("posted", _GATEWAY_URL)
        yield expect_success("The code is sent", login, messages, [self._code])
        yield Expectation(
            "Codes stay on gevent",
            run.are_all_calls_on_gevent("post"),
            "The code was sent from another process.",
            "A burst of codes needs gevent's many cheap slots. Move the task that does the harm.",
        )
        calls = [call for call in run.get_call_kinds(self._figures, _GATEWAY_URL) if call != "post"]
        was_blocked_by_render = not run.record["wait_timed_out"] and run.was_loop_blocked()
        yield Expectation(
            "The code goes out while the report is being rendered",
            calls == ["render", "posted", "computed"],
            f"send_code waited {formatting.format_seconds(login.task.waited)} to start.",
            "Look at the event loop's lane. Nothing else on that worker runs during one long call.",
            may_be_load_related=not was_blocked_by_render and run.was_delayed_by_load(0.4),
        )


def _choose_report_hint(report: Job) -> str:
    if report.task.attempts[0].reached_limit:
        return (
            "A limit cannot interrupt `render` on gevent, and the report has to be finished anyway."
        )
    return "The report must still be rendered and saved."
