"""Environments with other Pythons, packages and programs, built on first use and cached.

micromamba installs each Python or program from conda-forge, and uv installs the Python packages.
`python -m tools.harness.environments` builds them all.
"""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from tools.harness import ROOT

CACHE_DIRECTORY = (ROOT / ".cache").resolve() / "environments"
BIN_DIRECTORY = Path(sys.executable).parent
UV = BIN_DIRECTORY / "uv"


class EnvironmentSpec(NamedTuple):
    conda_packages: list[str]
    python_packages: list[str]


def _pin_installed_versions(*names: str) -> list[str]:
    return [f"{name}=={version(name)}" for name in names]


_INSTALLED_CELERY = [
    "celery[redis]",
    *_pin_installed_versions(
        "celery", "kombu", "billiard", "gevent", "greenlet", "redis", "requests"
    ),
]
ENVIRONMENTS = {
    "celery-5.2": EnvironmentSpec(
        ["python=3.11"],
        [
            "celery[redis]==5.2.7",
            "gevent==22.10.2",
            "kombu==5.2.4",
            "redis==4.6.0",
            "greenlet==2.0.2",
            "setuptools>=80,<81",  # gevent 22 needs a pkg_resources that can find zope.interface.
            *_pin_installed_versions("requests"),
        ],
    ),
    "celery-5.6": EnvironmentSpec(
        ["python=3.14"],
        [
            "celery[redis]==5.6.3",
            "celery-batches==0.11",
            *_pin_installed_versions("gevent", "requests"),
        ],
    ),
    "python-3.12": EnvironmentSpec(["python=3.12"], _INSTALLED_CELERY),
    "python-3.13": EnvironmentSpec(["python=3.13"], _INSTALLED_CELERY),
    "programs": EnvironmentSpec(
        [
            "actionlint=1.7.12",
            "configurable-http-proxy=5.2.0",
            "docker-compose=5.5.1",
            "shellcheck=0.11.0",
        ],
        [],
    ),
}


def get_interpreter(name: str) -> Path:
    """Return the Python of the environment `name`. The lab is not installed in it."""
    return _get_environment(name) / "bin" / "python"


def get_program(name: str) -> Path:
    """Return the executable `name` from the "programs" environment."""
    return _get_environment("programs") / "bin" / name


def create_environment(
    prefix: Path, spec: EnvironmentSpec, *, compile_bytecode: bool = True
) -> None:
    """Install `spec` at `prefix`. Files may be hard links into a cache: do not modify them."""
    # Concurrent micromamba processes would extract the same package into one directory.
    with _acquire_lock("micromamba"):
        run_command(
            *(find_micromamba(), "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix),
            *("--root-prefix", CACHE_DIRECTORY / "micromamba"),
            *("--override-channels", "--channel", "conda-forge", *spec.conda_packages),
        )
    if spec.python_packages:
        options = ["--compile-bytecode"] if compile_bytecode else []
        install_packages(prefix, *options, *spec.python_packages)


def install_packages(prefix: Path, *arguments: str | Path) -> None:
    """Run `uv pip install` with `arguments` on the environment at `prefix`."""
    run_command(UV, "pip", "install", "--system-certs", "--python", prefix, *arguments)


def find_micromamba() -> str:
    if path := shutil.which("micromamba"):
        return path
    raise FileNotFoundError("micromamba is not on PATH. .ci/run shows one way to install it.")


def run_command(
    *command: str | Path, check: bool = True, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run `command` and capture its output. With `check`, raise if its exit status is not 0."""
    process = subprocess.run(command, capture_output=True, text=True, **options)
    if check and process.returncode:
        raise RuntimeError(
            f"{' '.join(map(str, command))} exited with {process.returncode}:\n"
            f"{process.stdout}{process.stderr}"
        )
    return process


def _get_environment(name: str) -> Path:
    spec = ENVIRONMENTS[name]
    digest = hashlib.sha256(repr(spec).encode()).hexdigest()[:8]
    prefix = CACHE_DIRECTORY / f"{name}-{digest}"
    stamp_file = prefix / ".complete"
    with _acquire_lock(name):
        if not stamp_file.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # An interrupted build leaves one.
            create_environment(prefix, spec)
            stamp_file.touch()
    return prefix


@contextmanager
def _acquire_lock(name: str) -> Iterator[None]:
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with open(CACHE_DIRECTORY / f"{name}.lock", "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def main() -> None:
    with ThreadPoolExecutor(len(ENVIRONMENTS)) as executor:
        prefixes = executor.map(_get_environment, ENVIRONMENTS)
        for prefix in tqdm(prefixes, "Building environments", len(ENVIRONMENTS), disable=None):
            tqdm.write(f"Ready: {prefix.name}")


if __name__ == "__main__":
    main()
