"""`interact`, and the object that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

lazy from IPython.display import display

from lab.errors import LabError
from lab.notebook.interact.form import Form
from lab.rendering import frontend
from lab.rendering.tables import escape_html
from lab.report import Report
from lab.runner import batch, targets
from lab.runner.config import DEFAULT_LATENCY_MS, DEFAULT_MAX_SECONDS, RunConfig, TaskCall, Worker
lazy from lab.notebook.interact.widget import ControlsWidget


class Controls:
    """What `lab.interact` returns. A notebook displays it as a form with a Run button."""

    report: Report | None = None
    """The latest run that has finished."""

    def __init__(self, form: Form) -> None:
        self._form = form

    def run(self, **values: Any) -> Report:
        """Run with the controls' current values, wait, and return the report.

        Args:
            **values: Values to use for this run in place of the controls': `task`, `pool`,
                `time_limit`, `soft_time_limit`, `backend_latency`, `guard`, or a parameter of
                the task.
        """
        self.report = Report(batch.run_batch([self._form.replace_values(values).build_config()]))
        return self.report

    def _set_report(self, report: Report) -> None:
        self.report = report

    def __repr__(self) -> str:
        return (
            "Run this cell in JupyterLab to change the pool, limits and arguments of "
            f"{self._form.values['task']}, and run it again."
        )

    def _ipython_display_(self) -> None:
        html = f'<p class="lab-controls-placeholder">{escape_html(repr(self))}</p>'
        data = {"text/html": html, "text/plain": repr(self)}
        if frontend.is_interactive():
            frontend.display_widget(ControlsWidget(self._form, self._set_report), data, {}, html)
        else:
            display(data, raw=True)


def interact(
    target: Any,
    *more: Any,
    pool: str | Worker = "gevent",
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    soft_time_limit: float | None = None,
    guard: bool = False,
    config: Mapping[str, Any] | None = None,
    backend_latency: float = DEFAULT_LATENCY_MS,
    max_seconds: float = DEFAULT_MAX_SECONDS,
    python: str | None = None,
    app: str | None = None,
) -> Controls:
    """Return controls for a task's pool, limits, guard and arguments, which show each run's replay.

    Nothing runs until you press Run. After that, a case or a task from a cell runs again whenever
    you change a control, which stops any run in progress. A task from your own files runs only
    when you press Run. Each run has a fresh worker and the task's latest definition.

    The arguments are those of `lab.run`, and give the initial values. `pool` is one pool or
    `Worker`, and `*more` adds a choice of task.
    """
    if not isinstance(pool, str | Worker):
        raise LabError(f'pool must be one pool, such as "gevent", or a Worker, not {pool!r}.')
    worker = pool if isinstance(pool, Worker) else Worker(pool)
    initial_config = RunConfig(
        target=targets.resolve_target(target, app),
        workers={"worker": replace(worker, guard=guard or worker.guard)},
        call=TaskCall(args, {} if kwargs is None else kwargs, time_limit, soft_time_limit),
        celery_config=config or {},
        backend_latency_ms=backend_latency,
        max_seconds=max_seconds,
        python=python,
    )
    return Controls(Form([target, *more], app, initial_config))
