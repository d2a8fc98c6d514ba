"""`celery-lab start`."""

import json
import os
import sys
from pathlib import Path
from typing import NoReturn
lazy import importlib.util
lazy import sysconfig

import click

from lab.errors import LabError
lazy from lab.workshop.workspace import installer
lazy from lab.workshop.workspace.course_files import WELCOME_FILE
lazy from lab.workshop.workspace.directory import Workspace
lazy from lab.workshop.workspace.versions import KEPT_DIRECTORY

# Jupyter replaces "python" with the interpreter that it runs on.
_KERNEL_SPEC = {
    "argv": ["python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    "display_name": "Python 3",
    "language": "python",
    "metadata": {"debugger": True},
}


class _StartCommand(click.Command):
    """Passes everything after `--` as `jupyter_arguments`. click would take the first for DIR."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        index = args.index("--") if "--" in args else len(args)
        remaining_args = super().parse_args(context, args[:index])
        context.params["jupyter_arguments"] = args[index + 1 :]
        return remaining_args


@click.command(
    "start", cls=_StartCommand, short_help="Open your own copy of the course in JupyterLab."
)
@click.argument("directory", type=click.Path(readable=False), default="my-lab", metavar="[DIR]")
@click.option("--no-launch", is_flag=True, help="Only make the copy.")
def start_jupyterlab(directory: str, no_launch: bool, jupyter_arguments: list[str]) -> None:
    """Make your own copy of the lessons and exercises, and open it in JupyterLab.

    DIR is my-lab by default. Your work is never overwritten. Arguments after -- go to JupyterLab.
    """
    if not directory:
        raise LabError("The directory's name is empty. Leave it out to use my-lab.")
    path = Path(os.path.expanduser(directory))
    # nbformat imports jsonschema, which imports this optional IRI checker if it can. That takes
    # 2 s, and notebooks have no IRI fields. A None entry makes the import fail immediately.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    _print_summary(path, installer.install_course(path))
    if not no_launch:
        _exec_jupyterlab(path.resolve(), jupyter_arguments)


def _print_summary(directory: Path, summary: installer.InstallSummary) -> None:
    counts = {"added": len(summary.added), "updated": len(summary.updated)}
    changes = ", ".join(
        f"{verb} {count} file{'s' * (count > 1)}" for verb, count in counts.items() if count
    )
    suffix = f" ({changes})" if changes else ""
    print(f"Your lessons and exercises are in {directory}{suffix}.")
    if summary.updated:
        print(f"The previous version of each updated file is in {directory / KEPT_DIRECTORY}.")
    for kept_path, new_path in summary.conflicts.items():
        print(f"Kept your {kept_path}. This release's version is beside it, as {new_path.name}.")


def _exec_jupyterlab(directory: Path, extra_arguments: list[str]) -> NoReturn:
    if importlib.util.find_spec("jupyterlab") is None:
        raise ModuleNotFoundError("No module named 'jupyterlab'")
    state_directory = directory / installer.STATE_DIRECTORY
    # The user may have a "python3" kernel of their own, in which the lab is not installed.
    kernel_file = f"{installer.STATE_DIRECTORY}/kernels/python3/kernel.json"
    Workspace(directory).write_file(kernel_file, json.dumps(_KERNEL_SPEC).encode())
    environment = {
        # Otherwise JupyterLab would reopen the tabs of another project.
        "JUPYTERLAB_WORKSPACES_DIR": str(state_directory / "workspaces"),
        **os.environ,
        "JUPYTER_PATH": _prepend_to_path("JUPYTER_PATH", str(state_directory)),
        "PATH": _prepend_to_path("PATH", sysconfig.get_path("scripts")),
    }
    arguments = [
        f"--ServerApp.root_dir={directory}",
        f"--LabApp.default_url=/lab/tree/{WELCOME_FILE}",
        # The default manager calls PyPI as the page loads, and a call in progress delays Ctrl-C.
        "--LabApp.extension_manager=readonly",
        *(["--allow-root"] if os.geteuid() == 0 else []),
    ]
    print("Starting JupyterLab. Press Ctrl-C twice to stop it.", flush=True)
    command = [sys.executable, "-P", "-m", "jupyterlab", *arguments, *extra_arguments]
    os.execve(sys.executable, command, environment)


def _prepend_to_path(variable: str, directory: str) -> str:
    """Return the value of the environment variable `variable`, with `directory` first."""
    return os.pathsep.join(filter(None, [directory, os.environ.get(variable)]))
