"""Remove from a run what a file that is made for sharing must not hold."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, cast

from lab.model import RunRecord

_SYSTEM_DIRECTORIES = "home Users root tmp private var etc usr opt srv mnt media Volumes"
_SECRET_NAME_PATTERN = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR)", re.IGNORECASE)
_URL_PASSWORD_PATTERN = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
_MIN_VALUE_LENGTH = 8


def redact_record(record: RunRecord, environment: Mapping[str, str] = os.environ) -> RunRecord:
    """Return a copy without arguments, results, messages and logs.

    In the text that remains, absolute paths and the values of `environment` are replaced.
    """
    redact_text = _build_redactor(record, environment)
    events: list[Any] = []
    for original in record["events"]:
        event = cast(dict[str, Any], original)
        match original["kind"]:
            case "result":
                continue
            case "sent":
                event = event | {"arguments": "()"}
            case "ended" if "message" in event:
                event = event | {"message": ""}
            case "writing":
                event = event | {"message": "", "state": redact_text(str(event["state"]))}
            case "effect" | "mark":
                event = event | {"label": redact_text(event["label"])}
        events.append(event)
    return {
        **record,
        "target": PurePath(record["target"]).name,
        "events": events,
        "cut_off": record["cut_off"] and redact_text(record["cut_off"]),
        "sources": {key: redact_text(text) for key, text in record["sources"].items()},
        "excerpts": [
            excerpt | {"text": redact_text(excerpt["text"])}
            for excerpt in record.get("excerpts", ())
        ],
        "logs": {},
    }


def _build_redactor(record: RunRecord, environment: Mapping[str, str]) -> Callable[[str], str]:
    # A URL's path, such as /api/users, is kept: only a known top-level directory starts a path.
    files = [PurePath(key) for key in record["sources"] if key.startswith("/")]
    roots = {
        *_SYSTEM_DIRECTORIES.split(),
        *(file.parts[1] for file in files if len(file.parts) > 2),
    }
    roots.update(os.listdir("/"))
    path_pattern = re.compile(
        rf"(?:(?<![\w./:-])|(?<=://)|(?<=:///))/(?:{'|'.join(map(re.escape, roots))})"
        r"(?:/[^/\"'\n]*(?<!\s)(?=/))*/"
    )
    # A short value or a plain word, such as "production", would match unrelated code.
    values = [
        line
        for name, value in environment.items()
        if value.lower() not in ("true", "false", "none")
        for line in value.splitlines()
        if (len(line) >= 4 and _SECRET_NAME_PATTERN.search(name))
        or (len(line) >= _MIN_VALUE_LENGTH and not line.isalpha())
    ]
    values.sort(key=len, reverse=True)

    @functools.cache
    def redact_text(text: str) -> str:
        for value in values:
            text = text.replace(value, "…")
        return path_pattern.sub("…/", _URL_PASSWORD_PATTERN.sub("…", text))

    return redact_text
