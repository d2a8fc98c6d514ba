"""Create a workspace, and run the command in this process."""

import functools

from click.testing import CliRunner

from lab.cli.main import command_group
from lab.workshop.workspace.directory import Workspace
from lab.workshop.workspace.templates import build_exercise_files

get_exercise_files = functools.cache(build_exercise_files)


def create_workspace(parent_directory):
    """Return a workspace with the exercise files, on a path with spaces and non-ASCII text."""
    workspace = Workspace(parent_directory / "mon atelier é")
    workspace.path.mkdir()
    for path, content in get_exercise_files().items():
        workspace.write_file(path, content)
    return workspace


def run_command(*arguments, expected_status=0):
    """Run `celery-lab`, assert its exit status, and return its stdout and stderr."""
    result = CliRunner().invoke(command_group, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expected_status, result.output
    return result.output
