"""Endless loops of every form, and the source of a task module that runs each of them."""

import textwrap
from typing import NamedTuple


class LoopShape(NamedTuple):
    """`source` never ends. `inner_labels` are the events of its own cleanup, in order."""

    source: str
    inner_labels: tuple[str, ...] = ()


# More than 255 code units, so that the backward jump needs an EXTENDED_ARG prefix.
_LONG_BODY = "    total += 1\n" * 300
# More than 255 names and constants, so that the loop's first instruction needs one too.
_MANY_CONSTANTS = "".join(f"total = {number}.5\n" for number in range(300))

LOOP_SHAPES = {
    "for": LoopShape("for number in count():\n    total += number"),
    "for_range": LoopShape("for number in range(10**15):\n    total += number"),
    "for_with_final_if": LoopShape("for number in count():\n    if number < 0:\n        total = 1"),
    "while_condition": LoopShape("while total >= 0:\n    total += 1"),
    "while_compound_condition": LoopShape("while total < 0 or not total is None:\n    total += 1"),
    "while_walrus": LoopShape("while total := total + 1:\n    pass"),
    "while_true_pass": LoopShape("while True:\n    pass"),
    "while_true_break": LoopShape("while True:\n    if total < 0:\n        break"),
    "one_line_while": LoopShape("while True: pass"),
    "one_line_while_condition": LoopShape("while total >= 0: total += 1"),
    "one_line_for": LoopShape("for _ in count(): pass"),
    "nested_short_inner": LoopShape("while True:\n    for number in range(3):\n        total += 1"),
    "nested_endless_inner": LoopShape("for _ in range(3):\n    while True:\n        total += 1"),
    "continue": LoopShape(
        "for number in count():\n    if number:\n        continue\n    total = 1"
    ),
    "only_continue": LoopShape("while True:\n    continue"),
    "for_else": LoopShape("for _ in count():\n    pass\nelse:\n    record_event('else')"),
    "while_else": LoopShape("while total >= 0:\n    pass\nelse:\n    record_event('else')"),
    "in_else": LoopShape("for _ in ():\n    pass\nelse:\n    while True:\n        pass"),
    "match": LoopShape(
        """
        for number in count():
            match number % 2:
                case 0:
                    continue
                case _:
                    total += 1
        """
    ),
    "list_comprehension": LoopShape("[number for number in count() if number < 0]"),
    "set_comprehension": LoopShape("{number % 2 for number in count()}"),
    "dict_comprehension": LoopShape("{number % 2: number for number in count()}"),
    "nested_comprehension": LoopShape("{len([0 for _ in range(3)]) for _ in count()}"),
    "generator_expression": LoopShape("sum(number for number in count())"),
    "filtering_generator_expression": LoopShape("next(n for n in count() if n < 0)"),
    "generator_consumed_in_c": LoopShape("sum(generate_forever())", ("generator finally",)),
    "yield_from": LoopShape("sum(delegate_to_generator())", ("generator finally",)),
    "coroutine": LoopShape("loop_in_coroutine().send(None)", ("coroutine finally",)),
    "callee": LoopShape("loop_in_callee()", ("callee finally",)),
    "calling_short_function": LoopShape("while True:\n    total += add_digits(12345)"),
    "in_with": LoopShape("with Recorder('inner'):\n    while True:\n        pass", ("inner",)),
    "in_except": LoopShape(
        "try:\n    raise KeyError\nexcept KeyError as error:\n    while True:\n        pass"
    ),
    "in_try_else": LoopShape(
        """
        try:
            total = 1
        except KeyError:
            pass
        else:
            while True:
                pass
        finally:
            record_event("inner")
        """,
        ("inner",),
    ),
    "in_finally": LoopShape("try:\n    total = 1\nfinally:\n    while True:\n        pass"),
    "in_finally_after_error": LoopShape(
        "try:\n    raise KeyError\nfinally:\n    while True:\n        pass"
    ),
    "body_is_with": LoopShape("while True:\n    with lock:\n        total += 1"),
    "body_is_try_except": LoopShape(
        "while True:\n    try:\n        total += 1\n    except KeyError:\n        pass"
    ),
    "body_is_try_finally": LoopShape(
        """
        while True:
            try:
                lock.acquire()
            finally:
                lock.release()
        """
    ),
    "body_always_raises": LoopShape(
        "while True:\n    try:\n        raise KeyError\n    except KeyError:\n        pass"
    ),
    "continue_in_except": LoopShape(
        """
        for _ in count():
            try:
                raise KeyError
            except KeyError as error:
                continue
        """
    ),
    "continue_in_with": LoopShape("for _ in count():\n    with lock:\n        continue"),
    "body_suppresses_error": LoopShape(
        "while True:\n    with lock, suppress(KeyError):\n        raise KeyError"
    ),
    "body_has_except_star": LoopShape(
        "while True:\n    try:\n        raise KeyError\n    except* KeyError:\n        pass"
    ),
    "long_for": LoopShape(f"for _ in count():\n{_LONG_BODY}"),
    "long_while": LoopShape(f"while total >= 0:\n{_LONG_BODY}"),
    "long_while_true": LoopShape(f"while True:\n{_LONG_BODY}"),
    "many_constants": LoopShape(f"{_MANY_CONSTANTS}while True:\n    total = 0.25"),
}

_MODULE_HEADER = """
import threading
from contextlib import suppress
from itertools import count

from app import app, busy_wait, record_event

lock = threading.Lock()


class Recorder:
    def __init__(self, label):
        self.label = label

    def __enter__(self):
        pass

    def __exit__(self, *details):
        record_event(self.label)


def generate_forever():
    try:
        while True:
            yield 0
    finally:
        record_event("generator finally")


def delegate_to_generator():
    yield from generate_forever()


async def loop_in_coroutine():
    try:
        while True:
            pass
    finally:
        record_event("coroutine finally")


def loop_in_callee():
    try:
        while True:
            pass
    finally:
        record_event("callee finally")


def add_digits(number):
    total = 0
    lock.acquire()
    for digit in str(number):
        total += int(digit)
    lock.release()
    return total
"""
_TASK_TEMPLATE = """

@app.task(name={name!r})
def run_{name}():
    total = 0
    record_event("start")
    with Recorder("with"):
        try:
{loop}
        finally:
            record_event("finally, lock held" if lock.locked() else "finally")
"""


def build_module_source(loop_sources):
    """Return a module with a task for each name and source in `loop_sources`.

    Each loop is in the same frame as the `with` and `finally` that must run after it.
    """
    return _MODULE_HEADER + "".join(
        _TASK_TEMPLATE.format(name=name, loop=textwrap.indent(textwrap.dedent(source), " " * 12))
        for name, source in loop_sources.items()
    )
