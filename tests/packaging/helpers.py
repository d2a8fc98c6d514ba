"""Copies of the project, and virtual environments that are cheap to create."""

import filecmp
import fnmatch
import os
import shutil
import sys
import sysconfig
from importlib.metadata import distributions
from importlib.util import cache_from_source

from packaging.utils import canonicalize_name

from tools.harness import ROOT
from tools.harness.environments import UV, install_packages, run_command

PINS = ("--constraints", ROOT / "requirements.txt")
# Large trees that no packaging test imports.
_UNUSED_DIRECTORIES = {
    "__pycache__",
    "fontTools",
    "matplotlib",
    "numpy",
    "pip",
    "tests",
    "third_party",
}


def copy_project(destination):
    """Copy the files that a clone would have, including uncommitted changes."""
    listing = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in listing.stdout.split("\0"):
        if (ROOT / name).is_file():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)
    return destination


def create_venv(prefix, python=sys.executable):
    run_command(UV, "venv", "--no-project", "--python", python, prefix)
    return prefix


def install_in_new_venv(prefix, *requirements):
    """Install `requirements` with their pinned dependencies, and return `prefix`."""
    install_packages(create_venv(prefix), *PINS, *requirements)
    link_bytecode(prefix)
    return prefix


def get_site_packages(prefix):
    return next(prefix.glob("lib/python*/site-packages"))


def list_distributions(prefix):
    installed = distributions(path=[str(get_site_packages(prefix))])
    return {canonicalize_name(distribution.name) for distribution in installed}


def link_bytecode(prefix):
    """Link this environment's bytecode into the one at `prefix`, for identical source files."""
    own_site_packages = sysconfig.get_path("purelib")
    site_packages = str(get_site_packages(prefix))
    for directory, subdirectories, names in os.walk(site_packages):
        subdirectories[:] = set(subdirectories) - _UNUSED_DIRECTORIES
        own_directory = own_site_packages + directory.removeprefix(site_packages)
        for name in fnmatch.filter(names, "*.py"):
            _link_module_bytecode(f"{own_directory}/{name}", f"{directory}/{name}")


def _link_module_bytecode(own_source, source):
    own_bytecode, bytecode = cache_from_source(own_source), cache_from_source(source)
    if not os.path.exists(own_bytecode) or os.path.exists(bytecode):
        return
    if not filecmp.cmp(source, own_source):
        return
    # Bytecode records its source's mtime. Hard links into one uv cache already agree on it.
    if not os.path.samefile(source, own_source):
        os.unlink(source)
        shutil.copy2(own_source, source)
    os.makedirs(os.path.dirname(bytecode), exist_ok=True)
    os.symlink(own_bytecode, bytecode)
