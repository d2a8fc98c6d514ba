"""What the command prints for the example on the audit page."""

import shlex
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner

from lab.cli.main import command_group
from lab.errors import LabError
from tools.measurements import markdown, store

EXAMPLE_FILE = Path(__file__).with_name("example") / "tasks.py"
COMMAND = "celery-lab run tasks.py:invoice --args '[42]' --sweep 3 --check"


def measure() -> store.Result:
    """Run `COMMAND`. Its output includes verdicts, so it is repeatable only on an idle machine."""
    with chdir(EXAMPLE_FILE.parent):
        result = CliRunner().invoke(command_group, shlex.split(COMMAND)[1:], catch_exceptions=False)
    if not result.stdout:
        raise LabError(f"`{COMMAND}` printed no report:\n{result.stderr}")
    *report_lines, _version_line = result.stdout.splitlines()
    rows = {"status": result.exit_code, "output": "\n".join(report_lines).strip().splitlines()}
    return store.build_result(rows, "Celery", "gevent")


def render_source() -> str:
    return f'```python title="tasks.py"\n{EXAMPLE_FILE.read_text()}```'


def render_output() -> str:
    _summary_table, *paragraphs = "\n".join(store.load_rows("sweep")["output"]).split("\n\n")
    output = "\n\n".join(paragraph for paragraph in paragraphs if "Stack when" not in paragraph)
    method = "A real run's output, less its summary table and stacks."
    blocks = f"```sh\n{COMMAND}\n```\n\n```text\n{output}\n```"
    return blocks + markdown.format_caption("sweep", method)
