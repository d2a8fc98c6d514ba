"""Markdown for the workshop's pages, generated from the catalog."""

from lab.workshop.catalog import EXERCISES, Exercise, split_docstring


def render_exercises() -> str:
    """Return every exercise, with its hints and its solution collapsed."""
    return "\n\n".join(map(_render_exercise, EXERCISES))


def render_misconceptions() -> str:
    """Return the instructor's table of the misconception that each exercise targets."""
    rows = (
        f"| [{exercise.number}. {exercise.title}](exercises.md#{exercise.slug}) "
        f"| {exercise.minutes} | {_render_lesson_link(exercise)} | {exercise.misconception} |"
        for exercise in EXERCISES
    )
    return "\n".join(["| Exercise | Minutes | After | Misconception |", "|---|---|---|---|", *rows])


def _render_exercise(exercise: Exercise) -> str:
    docstring, starter_code = split_docstring(exercise.starter)
    explanation, solution_code = split_docstring(exercise.solution)
    lesson_link = _render_lesson_link(exercise)
    blocks = [
        f"## {exercise.number}. {exercise.title} {{#{exercise.slug}}}",
        f"`{exercise.file}`. About {exercise.minutes} minutes, after {lesson_link}.",
        *map(_render_labeled_paragraph, docstring.split("\n\n")[1:]),
        _render_code("python", starter_code),
    ]
    for path, text in exercise.handouts.items():
        blocks.append(_render_details(path, _render_code("text", text)))
    for number, hint in enumerate(exercise.hints, 1):
        blocks.append(_render_details(f"Hint {number}", hint))
    solution = f"{explanation}\n\n{_render_code('python', solution_code)}"
    return "\n\n".join([*blocks, _render_details("Solution", solution)])


def _render_lesson_link(exercise: Exercise) -> str:
    return f"[lesson {int(exercise.lesson[:2])}](../lessons/{exercise.lesson}.ipynb)"


def _render_labeled_paragraph(paragraph: str) -> str:
    """Convert `Goal: text` to `**Goal.** Text`."""
    label, _, text = paragraph.partition(": ")
    return f"**{label}.** {text[:1].upper()}{text[1:]}"


def _render_code(language: str, text: str) -> str:
    return f"```{language}\n{text}```"


def _render_details(summary: str, body: str) -> str:
    return f'<details markdown="1">\n<summary>{summary}</summary>\n\n{body}\n\n</details>'
