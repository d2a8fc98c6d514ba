"""Learners at work at the same time on one machine: two on a shared Redis, two on private ones."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis

from lab.runner.services.redis_server import find_redis_executable
from lab.workshop.catalog import EXERCISES
from tools.harness.command import EXECUTABLE
from tools.harness.environments import run_command
from tools.harness.servers import make_user_environment, run_server

pytestmark = pytest.mark.slow
LEARNERS = ["shared-1", "shared-2", "private-1", "private-2"]
TASK_COUNT = 10

# Every learner has the same task name and the same queue, as in a lesson.
TASKS = """
import os
from celery import Celery

app = Celery("tasks")

@app.task
def greet(sender):
    return [sender, os.environ["LEARNER"]]
"""
SESSION = f"""
import json, os, lab
from lab.polling import wait_until

def wait_at_barrier(name):
    print("waiting at", name, flush=True)
    wait_until(lambda: os.path.exists(name), interval=0.05)

with lab.workers("tasks.py", max_seconds=300) as session:
    wait_at_barrier("send")
    greet = session.task("greet")
    for result in [greet.delay(os.environ["LEARNER"]) for _ in range({TASK_COUNT})]:
        result.get()
    wait_until(lambda: session.control.ping(timeout=1), 60)
    reply_count = len(session.control.ping(timeout=3))
    wait_at_barrier("exit")
print(json.dumps([[task.result for task in session.report.tasks], reply_count]))
"""


@pytest.fixture
def environments(tmp_path_factory):
    """Each learner's variables. Afterwards, the shared Redis must hold only what it held before."""
    directory = tmp_path_factory.mktemp("class")
    socket_path = str(directory / "redis.sock")
    command = [find_redis_executable(), "--port", "0", "--unixsocket", socket_path, "--save", ""]
    with (
        run_server(command, directory / "redis.log", cwd=directory) as server,
        redis.Redis(unix_socket_path=socket_path, decode_responses=True) as client,
    ):
        server.wait_for_log("(?i)ready to accept")
        client.rpush("celery", "another application's task")
        yield {
            learner: make_user_environment(directory / learner)
            | {
                "LEARNER": learner,
                "LAB_REDIS_URL": f"unix://{socket_path}" if "shared" in learner else "",
            }
            for learner in LEARNERS
        }
        assert client.info("commandstats")["cmdstat_lpush"]["calls"] >= 2
        assert client.keys() == ["celery"]
        assert client.lrange("celery", 0, -1) == ["another application's task"]


def test_learners_see_only_their_own_tasks_and_workers(environments, tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    with ExitStack() as stack:
        sessions = {
            learner: stack.enter_context(
                run_server(
                    [sys.executable, "-c", SESSION],
                    tmp_path / f"{learner}.log",
                    cwd=tmp_path,
                    env=environment,
                )
            )
            for learner, environment in environments.items()
        }
        # Every worker is consuming from before the first task until after the last.
        for barrier in "send", "exit":
            for session in sessions.values():
                session.wait_for_log(f"waiting at {barrier}")
            (tmp_path / barrier).touch()
        for learner, session in sessions.items():
            assert session.process.wait(60) == 0, session.read_log()
            results, reply_count = json.loads(session.read_log().splitlines()[-1])
            assert results == [[learner, learner]] * TASK_COUNT
            assert reply_count == 1


def test_concurrent_checks_of_one_exercise_judge_each_learners_own_file(environments):
    """The limit in force does not depend on load, so no result may be inconclusive about it."""
    exercise = EXERCISES[0]
    time_limits = dict(zip(LEARNERS, [0.5, 61, 0.5, 62], strict=True))

    def check_exercise(learner):
        options = {"cwd": environments[learner]["HOME"], "env": environments[learner]}
        run_command(EXECUTABLE, "start", ".", "--no-launch", **options)
        solution = run_command(EXECUTABLE, "solution", exercise.name, **options).stdout
        with open(f"{options['cwd']}/exercises/{exercise.name}.py", "w") as file:
            file.write(solution.replace("time_limit=0.5", f"time_limit={time_limits[learner]}"))
        process = run_command(EXECUTABLE, "check", "--json", exercise.name, check=False, **options)
        assert process.stdout, process.stderr
        return json.loads(process.stdout)["exercises"][0]

    with ThreadPoolExecutor(len(LEARNERS)) as executor:
        results = list(executor.map(check_exercise, LEARNERS))
    for time_limit, result in zip(time_limits.values(), results, strict=True):
        limit_expectation = result["expectations"][0]
        if time_limit == 0.5:
            assert limit_expectation["status"] == "met", result
            assert result["verdict"] != "failed", result
        else:
            assert str(time_limit) in limit_expectation["saw"], result
            assert result["verdict"] == "failed", result
