import ast

import pytest

from lab.runner.recording.handler_locator import find_handler

SOURCE = """\
try:
    with suppress(KeyError):
        try:
            work()
        except ValueError:
            pass
        except gevent.Timeout:
            log()
            raise
        finally:
            close()
except BaseException:
    log()
"""


@pytest.mark.parametrize(
    ("handler_line", "class_names", "expected"),
    [
        (6, set(), ("except", 5, False)),
        (8, set(), ("except", 7, True)),
        (11, set(), ("finally", 10, True)),
        (2, set(), ("with", 2, True)),
        (None, {"ValueError", "BaseException"}, ("except", 5, False)),
        (None, {"KeyError", "BaseException"}, ("with", 2, True)),
        (None, {"Timeout", "BaseException"}, ("except", 12, False)),
    ],
)
def test_handler_is_chosen_by_the_traced_line_or_else_by_class(handler_line, class_names, expected):
    handler = find_handler(ast.parse(SOURCE), SOURCE.splitlines(), 4, handler_line, class_names)
    assert (handler.kind, handler.line, handler.may_reraise) == expected


def test_code_without_source_gives_the_traced_line():
    assert find_handler(None, [], 4, 9, set())[:2] == ("unknown", 9)
