"""However an app configures its broker and backend, the lab's workers do not connect to them."""

import pytest

import lab
from tools.harness.command import write_files

TASKS = """
    import os
    from celery import Celery
    from celery.backends.redis import RedisBackend

    URL = os.environ["USER_REDIS_URL"]
    PORT = int(URL.rpartition(":")[2])
    os.environ["CELERY_BROKER_WRITE_URL"] = URL

    class Settings:
        CELERY_BROKER_READ_URL = CELERY_BROKER_WRITE_URL = CELERY_RESULT_BACKEND = URL
        CELERY_BROKER_TRANSPORT = "pyamqp"
        CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": 0}
        CELERY_REDIS_HOST, CELERY_REDIS_PORT, CELERY_REDIS_PASSWORD = "127.0.0.1", PORT, "x"
        CELERY_BROKER_TRANSPORT_OPTIONS = {"global_keyprefix": "theirs", "master_name": "m"}

    app = Celery(broker=URL, backend=URL)
    app.config_from_object(Settings, namespace="CELERY")
    other = Celery(broker=f"amqp://127.0.0.1:{PORT}", backend=URL, set_as_current=False)

    @app.on_after_configure.connect
    def override_urls(sender, **_):
        sender.conf.broker_url = sender.conf.result_backend = URL

    @app.task(backend=RedisBackend(app=app, url=URL))
    def child():
        pass

    @app.task
    def parent():
        child.delay()
        other.send_task("tasks.child")
"""
DJANGO_PROJECT = {
    "manage.py": 'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")',
    "shop/__init__.py": "",
    "shop/settings.py": """
        import os

        SERVER = os.environ["USER_REDIS_URL"]
        CELERY_BROKER_URL, CELERY_RESULT_BACKEND = f"{SERVER}/1", "db+sqlite:///results.db"
        BACKEND = "django.core.cache.backends.redis.RedisCache"
        CACHES = {"default": {"BACKEND": BACKEND, "LOCATION": f"{SERVER}/0"}}
    """,
    "shop/celery.py": """
        from celery import Celery

        app = Celery("shop")
        app.config_from_object("django.conf:settings", namespace="CELERY")
    """,
    "shop/tasks.py": """
        import redis
        from celery import shared_task
        from django.conf import settings
        from django.core.cache import cache

        @shared_task
        def main():
            redis.from_url(settings.CELERY_BROKER_URL).incr("calls")
            cache.clear()
            cache.set("page", "cached")
            return [cache.get("page"), redis.from_url(settings.CELERY_BROKER_URL).incr("calls")]
    """,
}
IMPORT_TIME_TASKS = """
    import os
    import redis

    URL = os.environ["USER_REDIS_URL"]
    redis.from_url(URL).set("started", "yes")
    GREETING = redis.from_url(os.environ["DATA_URL"]).get("greeting")

    from celery import Celery

    app = Celery(broker=URL)

    @app.task
    def main():
        redis.from_url(os.environ["DATA_URL"]).set("farewell", "bye")
        return [GREETING.decode(), redis.from_url(app.conf.broker_url).get("started").decode()]
"""
CONFIGURATIONS = {
    "old names": "app = Celery(); app.config_from_object({'BROKER_URL': URL})",
    "update": "app = Celery(); app.conf.update(CELERY_RESULT_BACKEND=URL)",
    "defaults": "app = Celery(); app.add_defaults(lambda: {'broker_read_url': URL})",
    "host and port": "app = Celery(backend='redis://'); app.conf.update(redis_port=PORT)",
    "variable": "app = Celery(); os.environ['CELERY_BROKER_URL'] = URL",
}


@pytest.fixture
def run_project(tmp_path, monkeypatch, decoy):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("USER_REDIS_URL", decoy.url)

    def run_files(files, target="tasks.py:main", **options):
        write_files(tmp_path, files)
        return lab.run(target, max_seconds=120, **options)

    return run_files


def test_no_setting_or_variable_overrides_the_labs_servers(run_project, monkeypatch, decoy):
    for name in "BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND":
        monkeypatch.setenv(name, decoy.url)
        monkeypatch.setenv(f"CELERY_{name}", decoy.url)
    report = run_project({"tasks.py": TASKS}, "tasks.py:parent", pool=["gevent", "prefork"])
    assert [task.state for outcome in report for task in outcome.tasks] == ["SUCCESS"] * 6


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_server_is_redirected_wherever_it_is_configured(run_project, name):
    source = f"""
        import os, redis
        from celery import Celery

        URL = os.environ["USER_REDIS_URL"]
        PORT = int(URL.rpartition(":")[2])
        {CONFIGURATIONS[name]}

        @app.task
        def main():
            return redis.Redis("127.0.0.1", PORT).incr("calls")
    """
    (outcome,) = run_project({"tasks.py": source})
    assert outcome.result == 1


def test_django_cache_on_the_brokers_server_works_and_each_run_starts_empty(run_project, tmp_path):
    report = run_project(DJANGO_PROJECT, "shop/tasks.py:main", pool=["gevent", "prefork"])
    assert [outcome.result for outcome in report] == [["cached", 2]] * 2
    assert not (tmp_path / "results.db").exists()


def test_broker_is_redirected_before_the_app_exists_and_another_redis_is_not(
    run_project, other_redis, monkeypatch
):
    monkeypatch.setenv("DATA_URL", other_redis.url)
    other_redis.set("greeting", "hello")
    (outcome,) = run_project({"tasks.py": IMPORT_TIME_TASKS})
    assert outcome.result == ["hello", "yes"]
    assert other_redis.get("farewell") == b"bye"


def test_import_that_needs_data_from_a_possible_broker_is_refused(run_project, decoy):
    source = IMPORT_TIME_TASKS.replace(
        '"DATA_URL"]).get("greeting")', '"USER_REDIS_URL"])["flags"]'
    )
    with pytest.raises(lab.LabError) as error:
        run_project({"tasks.py": source})
    assert f"refuses to connect to localhost:{decoy.port}" in str(error.value)
    assert "KeyError: 'flags'" in str(error.value)


def test_second_import_gets_a_port_and_leaves_nothing_in_the_run(run_project):
    source = """
        import celery, os, pathlib, redis, socket

        # Both imports bind one port, as a metrics server does.
        port_file = pathlib.Path("port")
        server = socket.create_server(("127.0.0.1", int(port_file.read_text())))
        port_file.write_text(str(server.getsockname()[1]))
        URL = os.environ["USER_REDIS_URL"]
        IS_FIRST = redis.from_url(f"{URL}/3").setnx("initialized", 1)
        app = celery.Celery(broker=URL)
        app.send_task("warm_up", queue="unconsumed")

        @app.task
        def main():
            return [IS_FIRST, redis.from_url(URL).llen("unconsumed")]
    """
    (outcome,) = run_project({"tasks.py": source, "port": "0"})
    assert [task.result for task in outcome.tasks if task.state == "SUCCESS"] == [[True, 1]]


def test_second_import_does_not_wait_for_the_workers_file_lock(run_project):
    source = "import fcntl; fcntl.flock(lock := open('lock', 'w'), fcntl.LOCK_EX)"
    with pytest.raises(lab.LabError, match=r"A second import.*BlockingIOError"):
        run_project({"tasks.py": f"    {source}{IMPORT_TIME_TASKS}"})


def test_amqp_clients_are_refused_before_the_app_exists(run_project, decoy):
    source = f"""
        import amqp, celery, contextlib, pika

        with contextlib.suppress(RuntimeError):
            amqp.Connection("127.0.0.1:{decoy.port}").connect()
        with contextlib.suppress(RuntimeError):
            pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", {decoy.port}))
        app = celery.Celery(broker="amqp://127.0.0.1:{decoy.port}")

        @app.task
        def main():
            pass
    """
    (outcome,) = run_project({"tasks.py": source})
    assert outcome.state == "SUCCESS"


def test_subprocess_still_runs_the_users_sitecustomize(run_project, tmp_path, monkeypatch):
    source = """
        import celery, subprocess, sys

        @celery.shared_task
        def main():
            script = "import sitecustomize, sys; print(sitecustomize.MARKER, end=' ')"
            script += "; print({'celery', 'redis'} & sys.modules.keys())"
            return subprocess.check_output([sys.executable, "-c", script], text=True)
    """
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hooks"))
    files = {"tasks.py": source, "hooks/sitecustomize.py": "MARKER = 'theirs'"}
    (outcome,) = run_project(files)
    assert outcome.result == "theirs set()\n"
