"""The command group, and the translation of errors to messages and exit statuses."""

import os
import sys
from typing import Any

import click

from lab.agent_version import check_agent_version
from lab.cli import demo, doctor, exit_codes, run, start, workshop
from lab.errors import LabError
lazy from lab.rendering.formatting import escape_unprintable


class _LabGroup(click.Group):
    """Exits with the status that a subcommand returns."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        try:
            check_agent_version()
        except LabError as error:  # The handler below imports modules that need the agent.
            click.echo(f"celery-lab: {error}", err=True)
            context.exit(exit_codes.BAD_INPUT)
        try:
            status = super().invoke(context) or exit_codes.OK
            sys.stdout.flush()
        except KeyboardInterrupt:
            click.echo("celery-lab: interrupted", err=True)
            status = exit_codes.INTERRUPTED
        except ModuleNotFoundError as error:  # `make demo` installs only some dependencies.
            click.echo(f"celery-lab: {error}. `make lab` installs all dependencies.", err=True)
            status = exit_codes.BAD_INPUT
        except (LabError, OSError) as error:
            _flush_or_discard_output()
            if not isinstance(error, BrokenPipeError):
                click.echo(f"celery-lab: {escape_unprintable(str(error))}", err=True)
            status = exit_codes.BAD_INPUT
        context.exit(status)


def _flush_or_discard_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # Python would flush again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


command_group = _LabGroup(
    "celery-lab",
    help="See why Celery's time limits fail, on real workers and a real Redis.",
    epilog=exit_codes.DESCRIPTION,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        demo.run_demo,
        run.list_cases,
        run.run_targets,
        run.show_saved_run,
        start.start_jupyterlab,
        *workshop.COMMANDS,
        doctor.check_installation,
    ],
)


def main(argv: list[str] | None = None) -> None:
    """Run the command, and raise `SystemExit` with its status."""
    command_group.main(argv, prog_name="celery-lab")
