"""What a class needs from its server: memory per learner, and cores for concurrent checks.

Usage: python -m tools.benchmarks.classroom [LESSON...], where LESSON is a prefix of a lesson's
file name. Naming lessons skips the checks. It needs Linux, for PSS. A page that is shared with
another Python on the machine counts only in part, so measure on an idle one.
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from lab.workshop.catalog import EXERCISES
from tools.harness.command import EXECUTABLE, run_celery_lab
from tools.harness.jupyter import JupyterClient
from tools.harness.servers import Server, make_user_environment, reserve_port, run_server

TARGET_MB = 600
SAMPLE_INTERVAL_SECONDS = 0.1
LEARNER_COUNT = 8


def measure_pss_mb(server: Server) -> float:
    total_bytes = 0
    for process in [psutil.Process(server.process.pid), *server.list_descendants()]:
        with suppress(psutil.Error):
            total_bytes += process.memory_full_info().pss
    return total_bytes / 1e6


def measure_peak_pss_mb(server: Server, function: Callable[[], object]) -> float:
    """Return the peak PSS of the server's process tree while `function` runs."""
    peak_mb = 0.0
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(function)
        while wait([future], SAMPLE_INTERVAL_SECONDS).not_done:
            peak_mb = max(peak_mb, measure_pss_mb(server))
    future.result()
    return peak_mb


def measure_memory(directory: Path, lesson_prefixes: list[str]) -> Iterator[tuple[str, float]]:
    """Yield a label and its megabytes: for the idle server, then for each selected lesson."""
    environment = make_user_environment(directory)
    with reserve_port() as port:
        command = [EXECUTABLE, "start", "--", "--no-browser", f"--port={port}"]
        with run_server(command, directory / "log", cwd=directory, env=environment) as server:
            jupyter = JupyterClient.from_url(server.wait_for_jupyter_url())
            jupyter.send_request("GET", "api/status")
            yield "JupyterLab alone", measure_pss_mb(server)
            with jupyter.start_kernel("welcome.ipynb") as kernel:
                kernel.execute_cell("import lab; lab.run('quick', pool=['gevent', 'prefork'])")
                yield "With one notebook left open", measure_pss_mb(server)
            for path in sorted(directory.glob("my-lab/lessons/*.ipynb")):
                if path.name.startswith(tuple(lesson_prefixes) or ""):
                    run_lesson = partial(jupyter.run_notebook, f"lessons/{path.name}")
                    yield path.stem, measure_peak_pss_mb(server, run_lesson)


def check_exercises(directory: Path, learner_index: int) -> list[str]:
    """Classify one learner's verdicts as correct, incorrect or inconclusive.

    Each pair of learners checks the same share of the exercises: one the starters, and the other
    the solutions.
    """
    pair_index, is_solved = divmod(learner_index, 2)
    names = [exercise.name for exercise in EXERCISES[pair_index :: LEARNER_COUNT // 2]]
    workspace = directory / f"learner-{learner_index}"
    run_celery_lab("start", workspace, "--no-launch").check_returncode()
    for name in names if is_solved else []:
        solution = run_celery_lab("solution", name, cwd=workspace).stdout
        (workspace / "exercises" / f"{name}.py").write_text(solution)
    output = run_celery_lab("check", "--json", *names, cwd=workspace).stdout
    labels = {"passed" if is_solved else "failed": "correct", "inconclusive": "inconclusive"}
    return [labels.get(entry["verdict"], "incorrect") for entry in json.loads(output)["exercises"]]


def count_verdicts(directory: Path) -> Counter[str]:
    with ThreadPoolExecutor(LEARNER_COUNT) as executor:
        results = executor.map(partial(check_exercises, directory), range(LEARNER_COUNT))
        return Counter(label for labels in results for label in labels)


def main(lesson_prefixes: list[str]) -> int:
    peak_mb = 0.0
    print(f"Peak PSS of one learner, sampled every {SAMPLE_INTERVAL_SECONDS} s")
    with tempfile.TemporaryDirectory() as directory:
        for label, megabytes in measure_memory(Path(directory), lesson_prefixes):
            peak_mb = max(peak_mb, megabytes)
            print(f"{label:34} {megabytes:4.0f} MB", flush=True)
        print(f"Target, under {TARGET_MB} MB: {'met' if peak_mb < TARGET_MB else 'MISSED'}")
        counts = Counter[str]() if lesson_prefixes else count_verdicts(Path(directory))
    if counts:
        summary = ", ".join(f"{count} {label}" for label, count in counts.most_common())
        print(f"Verdicts of {LEARNER_COUNT} learners who check at the same time: {summary}")
    return 0 if peak_mb < TARGET_MB and counts.keys() <= {"correct"} else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
