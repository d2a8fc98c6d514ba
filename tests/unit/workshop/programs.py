"""Programs to check: each starter and solution, other fixes of them, and broken programs."""

from typing import NamedTuple

from lab.workshop.catalog import Exercise, find_exercise, split_docstring


class Program(NamedTuple):
    """`expected_hint` is a phrase of the hint that the program must get, or None if it passes."""

    exercise: Exercise
    label: str
    source: str
    expected_hint: str | None

    @property
    def name(self):
        return f"{self.exercise.slug}-{self.label}"

    @property
    def expected_verdict(self):
        return "failed" if self.expected_hint else "passed"


PROGRAMS = []


def apply_edits(source, *edits):
    """`edits` alternates between a text that occurs exactly once and its replacement."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


def add_exercise(slug, starter_hint):
    """Add the starter and the solution. Return a function that adds an edited copy of each."""
    exercise = find_exercise(slug)
    PROGRAMS.append(Program(exercise, "starter", exercise.starter, starter_hint))
    PROGRAMS.append(Program(exercise, "solution", exercise.solution, None))

    def create_editor(original):
        source = f"import time, uuid\nimport gevent\n{split_docstring(original)[1]}"

        def add_program(label, expected_hint, *edits):
            PROGRAMS.append(Program(exercise, label, apply_edits(source, *edits), expected_hint))

        return add_program

    return create_editor(exercise.starter), create_editor(exercise.solution)


CORRECT = None
LIMIT = "time_limit=0.5"
GUARD = "app = Celery(", "from lab import guard\napp = Celery("

edit_starter, edit_solution = add_exercise("price_lookup", "nearest matching handler")
edit_starter("except-exception", CORRECT, "except:", "except Exception:")
edit_starter(
    "outer-except-timeout",
    "nearest matching handler",
    "    save(shop, price_list(skus))",
    "    try:\n        save(shop, price_list(skus))\n    except gevent.Timeout:\n        raise",
)
edit_starter("raised-limit", "Moving the limit", LIMIT, "time_limit=5")
edit_starter("handler-removed", "there for a reason", "return int(cached(sku))", "raise")
edit_solution("soft-limit", "never raises a soft limit", LIMIT, f"soft_{LIMIT}")
edit_solution(
    "work-deleted",
    "all of its work",
    'int(download(f"https://supplier.example/{sku}"))',
    "int(cached(sku))",
)

edit_starter, edit_solution = add_exercise(
    "account_export", "Which exceptions does your handler match"
)
edit_starter("base-exception", CORRECT, "except Exception:", "except BaseException:")
edit_starter("only-timeouts", "An ordinary error", "except Exception:", "except gevent.Timeout:")
edit_solution(
    "return-in-finally", "Cleaning up is half", "unlock(account)", "return unlock(account)"
)
edit_solution("lock-deleted", "The lock must cover", "    lock(account)\n", "")

edit_starter, edit_solution = add_exercise("search_index", "How often does the loop get to run")
edit_starter(
    "own-deadline",
    CORRECT,
    "    for chapter in chapters:\n",
    "    end = time.monotonic() + 0.5\n    for chapter in chapters:\n"
    "        if time.monotonic() > end:\n            raise TimeoutError(book)\n",
)
edit_starter("guard", CORRECT, *GUARD, '"search")', '"search")\nguard.install(app)')
edit_solution("sleep-zero", "That is what `sleep(0)` does", "sleep(0.001)", "sleep(0)")
edit_solution("long-sleep", "your own waits", "sleep(0.001)", "sleep(0.1)")
edit_starter("first-chapters-only", "Every chapter", "in chapters:", "in chapters[:3]:")

edit_starter, edit_solution = add_exercise("login_codes", "Nothing else on that worker runs")
edit_starter(
    "task-routes",
    CORRECT,
    '"portal")',
    '"portal")\napp.conf.task_routes = {"*.build_report": {"queue": "cpu"}}',
)
edit_starter(
    "limit-on-the-report", "cannot interrupt `render`", "@app.task\n", f"@app.task({LIMIT})\n"
)
edit_starter("send-code-moved", "Move the task that does the harm", LIMIT, f'{LIMIT}, queue="cpu"')
edit_starter("work-deleted", "must still be rendered", "render(figures)", '"%PDF " + figures')

edit_starter, edit_solution = add_exercise("partial_listing", "Something has to interrupt")
edit_starter("guard", CORRECT, *GUARD, '"listings")', '"listings")\nguard.install(app)')
edit_starter(
    "what-is-left",
    CORRECT,
    "    pages = []",
    "    pages, end = [], time.monotonic() + 0.5",
    "download(url)",
    "download(url, end - time.monotonic())",
    "except SoftTimeLimitExceeded",
    "except TimeoutError",
)
edit_starter(
    "catch-the-hard-limit", "the backstop", "except SoftTimeLimitExceeded", "except gevent.Timeout"
)
edit_starter(
    "timeout-for-each-page",
    "starts again with every page",
    "download(url)",
    "download(url, 0.5)",
    "except SoftTimeLimitExceeded",
    "except TimeoutError",
)
edit_solution("backstop-removed", "With no limit", "(time_limit=1.25)", "")

edit_starter, edit_solution = add_exercise("webhook", "went on to the alert")
edit_starter(
    "loop-in-the-task",
    CORRECT,
    "        if status == 503:\n            raise self.retry()\n",
    "        for _ in range(2):\n            if status == 503:\n"
    "                time.sleep(0.1)\n                status = post(url, message)\n",
)
edit_starter("retry-deleted", "must still be tried again", "raise self.retry()", "pass")
edit_starter(
    "throw-false",
    "has to end in `Retry`",
    "raise self.retry()",
    'self.retry(throw=False)\n            return "retrying"',
)
edit_starter(
    "narrow-handler",
    "When no tries are left",
    "except Exception:",
    "except (ConnectionError, ValueError):",
)

edit_starter, edit_solution = add_exercise("ratings", "What did your handler take it for")
edit_starter(
    "by-identity",
    CORRECT,
    "Timeout(0.3):",
    "Timeout(0.3) as mine:",
    "except gevent.Timeout:\n",
    "except gevent.Timeout as fired:\n        if fired is not mine:\n            raise\n",
)
edit_starter("except-exception", "escaped", "except gevent.Timeout:", "except Exception:")
edit_solution("timer-removed", "no timer of its own", "Timeout(0.3,", "Timeout(None,")
edit_starter("shorter-timer", "must be kept", "Timeout(0.3)", "Timeout(0.05)")

edit_starter, edit_solution = add_exercise("video_preview", "Does any code that runs after it")
RUN = "    subprocess.run(converter(video), check=True)\n"
WAIT = "    child = subprocess.Popen(converter(video))\n    try:\n        child.wait()\n"
edit_solution("kill-in-finally", CORRECT, RUN, f"{WAIT}    finally:\n        child.kill()\n")
edit_solution(
    "with-popen",
    "Kill it first",
    RUN,
    "    with subprocess.Popen(converter(video)) as child:\n        child.wait()\n",
)
edit_solution(
    "no-re-raise",
    "must propagate out of the task",
    RUN,
    f"{WAIT}    except gevent.Timeout:\n        return child.kill()\n",
)
edit_solution("work-deleted", "must still run the converter", RUN, "")

edit_starter, edit_solution = add_exercise("card_charge", "Who else knows")
CHARGE = "    charge(customer, cents, order)\n"
edit_starter(
    "ask-the-bank",
    CORRECT,
    "import charge,",
    "import was_charged, charge,",
    CHARGE,
    f"    if not was_charged(order):\n    {CHARGE}",
)
edit_starter("early-ack", "died with the worker", "(acks_late=True)", "")
edit_starter(
    "flag-first",
    "skipped as done",
    "import charge,",
    "import load, charge,",
    CHARGE,
    f'    if not load("~" + order):\n        save("~" + order, 1)\n    {CHARGE}',
)
edit_solution("random-key", "different keys", "key=order", "key=uuid.uuid4().hex")
edit_solution("customer-as-key", "a payment of its own", "key=order", "key=customer")

edit_starter, edit_solution = add_exercise("page_pipeline", "A plain call runs it on the spot")
edit_solution(
    "chain-and-soft-limit",
    CORRECT,
    f"@app.task({LIMIT})\ndef crawl(url: str) -> None:\n",
    f"@app.task({LIMIT})\ndef fetch(url):\n    return download(url)\n@app.task\ndef crawl(url):\n",
    "parse_page.delay(url, download(url))",
    "(fetch.s(url) | parse_page.s(url)).delay()",
    "url: str, page: str",
    "page, url",
    f'"cpu", {LIMIT}',
    f'"cpu", soft_{LIMIT}',
)
edit_solution("no-queue", "Name the queue", 'queue="cpu", ', "")
edit_starter("all-on-prefork", "Move only the parsing", LIMIT, f'{LIMIT}, queue="cpu"')
edit_solution("limit-left-behind", "only its own limit", f'"cpu", {LIMIT}', '"cpu"')

edit_starter, edit_solution = add_exercise("incident", "Does it match")
edit_starter(
    "other-fixes",
    CORRECT,
    'name="crawler.parse_page",',
    'name="crawler.parse_page", queue="cpu",',
    "    except:\n",
    "    except (gevent.Timeout, ConnectionError):\n        raise\n    except Exception:\n",
    "import download,",
    "import load, download,",
    "    insert(url, words)",
    "    if load(url) is None:\n        insert(url, words)",
)
edit_solution("route-left", "Does it match", '"crawler.parse_page":', '"crawler.parse":')
edit_solution("handler-left-broad", "Only a 404", "except NotFound:", "except Exception:")
edit_solution("insert-left", "safe to repeat", "post, save", "post, insert as save")
edit_solution("second-chance-deleted", "still needs its second chance", "crawl == 1", "False")


PRICE_LOOKUP = find_exercise("price_lookup")
TASK_BODY = "    save(shop, price_list(skus))"


def create_broken_program(label, expected_hint, *edits):
    return Program(PRICE_LOOKUP, label, apply_edits(PRICE_LOOKUP.starter, *edits), expected_hint)


# Each of these runs, and misses a precondition.
BROKEN_PROGRAMS = [
    create_broken_program("name-error", "Fix that first", TASK_BODY, "    sav(shop)"),
    create_broken_program("wrong-arguments", "name and arguments", "shop: str, skus", "skus"),
    create_broken_program("unknown-queue", "No worker consumes", LIMIT, f"{LIMIT}, queue='cpu'"),
    create_broken_program("expired", "an expiry", LIMIT, f"{LIMIT}, expires=1e-6"),
    create_broken_program("infinite-loop", "never ends", TASK_BODY, "    while True: pass"),
]
PROGRAMS_BY_NAME = {program.name: program for program in PROGRAMS + BROKEN_PROGRAMS}
