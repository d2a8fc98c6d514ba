"""`Replay`: the steps of one or more runs, as data for the player or as a page."""

import gc
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from os import PathLike
from pathlib import Path, PurePath
from string import Template

from lab import files
from lab.analysis import AnalyzedRun
from lab.rendering import formatting
from lab.rendering.replay.redaction import redact_record
from lab.rendering.replay.schema import ReplayData
from lab.rendering.replay.steps import build_run_replay
from lab.rendering.timeline import Timeline
from lab.rendering.timeline.scene import COLORS

PLAYER_SCRIPT = Path(__file__).with_name("player.js")
PLAYER_STYLE = Path(__file__).with_name("player.css")
MIME_TYPE = "application/vnd.celery-timeout-lab.replay+json"
_PAGE_TEMPLATE = Path(__file__).with_name("page.html")


@contextmanager
def _pause_garbage_collector() -> Iterator[None]:
    """Each collection would traverse a large run's objects, none of which are garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Replay:
    """A step-by-step replay of each run."""

    def __init__(self, runs: Sequence[AnalyzedRun], title: str | None = None) -> None:
        self._runs, self._title = runs, title

    def to_json(self) -> ReplayData:
        """Return the data that the player draws."""
        labels = _label_runs(self._runs)
        return {
            "title": formatting.escape_unprintable(self._title or ""),
            "palette": {name: (light, dark) for name, light, dark in COLORS.values()},
            "runs": list(map(build_run_replay, self._runs, labels, strict=True)),
        }

    @_pause_garbage_collector()
    def render_html(self) -> str:
        """Return a self-contained page, without arguments, results, messages or absolute paths."""
        runs = [AnalyzedRun(redact_record(run.record)) for run in self._runs]
        targets = ", ".join(dict.fromkeys(run.target for run in runs))
        return Template(_PAGE_TEMPLATE.read_text("utf-8")).substitute(
            title=_escape_text(self._title or f"Replay of {targets}"),
            style=PLAYER_STYLE.read_text("utf-8"),
            script=PLAYER_SCRIPT.read_text("utf-8"),
            data=json.dumps(Replay(runs).to_json(), separators=(",", ":")).replace("<", "\\u003c"),
            timeline=Timeline(runs).svg(),
            findings="".join(map(_render_findings, runs, _label_runs(runs), strict=True)),
        )

    def save(self, file: str | PathLike[str]) -> None:
        """Write the page that `render_html` returns."""
        files.write_atomically(file, self.render_html().encode())

    def __repr__(self) -> str:
        return f"<Replay of {', '.join(_label_runs(self._runs))}>"


def _label_runs(runs: Sequence[AnalyzedRun]) -> list[str]:
    """Name each run by what tells it from the others."""
    columns = [
        [PurePath(run.target).name for run in runs],
        [formatting.format_pools(run) for run in runs],
    ]
    distinct = [column for column in columns if len(set(column)) > 1]
    if len(set(zip(*columns, strict=True))) < len(runs):
        limits = [
            formatting.format_limits(run.main.starts[0]).removeprefix("a ")
            if run.main.starts
            else ""
            for run in runs
        ]
        distinct += [limits] * (len(set(limits)) > 1)
    labels = [", ".join(filter(None, parts)) for parts in zip(*distinct or columns, strict=True)]
    if len(set(labels)) < len(labels):
        labels = [f"{index}: {label}" for index, label in enumerate(labels, 1)]
    return list(map(formatting.escape_unprintable, labels))


def _escape_text(text: str) -> str:
    return escape(formatting.escape_unprintable(text))


def _render_findings(run: AnalyzedRun, label: str) -> str:
    items = []
    for finding in run.findings:
        location = f" at {PurePath(finding.file).name}:{finding.line}" if finding.file else ""
        items.append(
            f"<li><strong>{finding.kind}</strong>{_escape_text(location)}. "
            f"{_escape_text(finding.message)} {_escape_text(finding.advice)}</li>"
        )
    reason = f" {run.reason.removesuffix(':')}" if run.reason else ""
    summary = _escape_text(f"{formatting.format_headline(run)}. Verdict: {run.verdict}.{reason}")
    findings = f"<ul>{''.join(items)}</ul>" if items else ""
    return f"<h2>{_escape_text(label)}</h2><p>{summary}</p>{findings}"
