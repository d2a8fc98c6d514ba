"""The class hierarchy of the exceptions that end a task, read from the installed classes."""

import pkgutil
from collections.abc import Iterator

_NOTES = {
    "gevent:Timeout": "hard limit, gevent",
    "builtins:SystemExit": "hard limit, prefork",
    "greenlet:GreenletExit": "revoke, gevent",
    "celery.exceptions:SoftTimeLimitExceeded": "soft limit",
    "celery.exceptions:TimeLimitExceeded": "stored only",
    "celery.exceptions:Retry": "retry()",
    "builtins:TimeoutError": "sockets",
}


def render_tree() -> str:
    notes = {pkgutil.resolve_name(name): note for name, note in _NOTES.items()}
    classes = list(dict.fromkeys(base for leaf in notes for base in leaf.__mro__[:-1]))
    lines = ["BaseException", *_format_subclasses(BaseException, classes, notes, "")]
    return '```text title="Read from the installed classes"\n' + "\n".join(lines) + "\n```"


def _format_subclasses(
    parent: type, classes: list[type], notes: dict[type, str], indent: str
) -> Iterator[str]:
    children = [candidate for candidate in classes if candidate.__base__ is parent]
    for child in children:
        is_last = child is children[-1]
        prefix = "gevent." if child.__module__.startswith("gevent") else ""
        note = f"  ← {notes[child]}" if child in notes else ""
        yield f"{indent}{'└' if is_last else '├'}─ {prefix}{child.__name__}{note}"
        yield from _format_subclasses(child, classes, notes, indent + ("   " if is_last else "│  "))
