import pytest

import lab
from lab import LabError

SOURCE = "@app.task(bind=True)\ndef fetch(self, url, seconds=3, pool=2, *, retries=1): pass"


def build_config(controls, **texts):
    """Return the run for `texts`, as typed into the fields."""
    controls._form.values |= {name.replace("__", ":"): text for name, text in texts.items()}
    return controls._form.build_config()


def list_labels(controls):
    return [field["label"] for field in controls._form.list_fields()]


def test_initial_values_are_those_of_the_call(define_tasks):
    worker = lab.Worker("prefork", concurrency=3)
    controls = lab.interact(
        define_tasks(SOURCE), pool=worker, args=["é"], kwargs={"retries": 0}, time_limit=1.5
    )
    config = build_config(controls)
    assert (config.call.args, config.call.kwargs) == (["é"], {"retries": 0})
    assert (config.call.limits, config.workers) == ({"time_limit": 1.5}, {"worker": worker})
    assert list_labels(controls)[-5:-1] == ["url", "seconds", "pool", "retries"]


def test_arguments_after_an_empty_field_are_sent_by_keyword(define_tasks):
    controls = lab.interact(define_tasks(SOURCE), args=["a"])
    config = build_config(controls, argument__pool=" [1] ", pool="solo", guard=True)
    assert (config.call.args, config.call.kwargs) == (["a"], {"pool": [1]})
    assert config.workers == {"worker": lab.Worker("solo", guard=True)}


def test_fields_and_run_follow_the_latest_definition(define_tasks):
    controls = lab.interact(define_tasks(SOURCE), args=["a", 2])
    define_tasks("@app.task\ndef fetch(seconds, page=1): pass")
    config = build_config(controls)
    assert (config.target.program["cells"][0]["file"], config.call.args) == ("<cell 2>", [2])
    assert list_labels(controls)[-3:-1] == ["seconds", "page"]


@pytest.mark.parametrize(
    "source", ["@app.task\ndef fetch(*urls): pass", "@app.task\n@inject\ndef fetch(db, url): pass"]
)
def test_unknown_signature_gets_args_and_kwargs(define_tasks, source):
    controls = lab.interact(define_tasks(source), args=["a"])
    assert list_labels(controls)[-3:-1] == ["args", "kwargs"]
    assert build_config(controls, kwargs="").call.args == ["a"]


def test_several_tasks_add_a_choice():
    controls = lab.interact("sleep", "cpu-loop")
    assert controls._form.list_fields()[0]["options"] == ["sleep", "cpu-loop"]
    assert build_config(controls, task="cpu-loop").target.label == "cpu-loop"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"time_limit": "1,5"}, "time_limit must be a number, such as 1.5, not '1,5'"),
        ({"time_limit": "0"}, "time_limit must be a number above 0"),
        ({"time_limit": "nan"}, "time_limit must be a number above 0"),
        ({"time_limit": "1", "soft_time_limit": "2"}, "must not exceed the hard one"),
        ({"backend_latency": "-1"}, "backend latency"),
        ({"argument__url": ""}, "url needs a value"),
        ({"argument__url": "example"}, 'url must be a Python literal, such as 3, "text" in quotes'),
        ({"argument__url": "open('file')"}, "url must be a Python literal"),
        ({"argument__url": "{1}"}, "must be JSON data"),
    ],
)
def test_bad_value_is_an_error_that_names_it(define_tasks, texts, message):
    with pytest.raises(LabError, match=message):
        build_config(lab.interact(define_tasks(SOURCE), args=["a"]), **texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": ["gevent"]}, "pool must be one pool"),
        ({"args": [1, 2, 3, 4]}, "args has 4 values, but fetch takes 3"),
        ({"kwargs": {"second": 1}}, "Did you mean seconds"),
        ({"args": [1], "kwargs": {"url": 1}}, "Both args and kwargs have a value for url"),
    ],
)
def test_bad_call_is_an_error(define_tasks, options, message):
    with pytest.raises(LabError, match=message):
        lab.interact(define_tasks(SOURCE), **options)
