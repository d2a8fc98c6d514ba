"""Fold an experiment's outputs and its explanation together, on a lesson's page."""

from bs4 import Tag

_FIGURE_SELECTOR = ".lab-replay-mount, picture"


def render_fold(group: str, content: str) -> str:
    """Return a closed element that predictions.js opens once the questions of `group` are done."""
    attributes = f'id="answer-{group}" class="lab-explanation lab-reveal lab-for-{group}"'
    return f"<details {attributes}><summary>Run it and reveal</summary>{content}</details>"


def merge_folds(document: Tag) -> None:
    """Move into each fold the code cells and the folds that follow it directly.

    A notebook cannot fold across cells, so there an explanation that quotes source has several.
    """
    for fold in document.select(".lab-explanation"):
        while fold.parent and (sibling := fold.find_next_sibling()):
            if sibling.css.match(".lab-cell-code"):
                fold.append(sibling.extract())
            elif sibling.css.match(".lab-explanation:not(.lab-reveal)"):
                fold.extend(sibling.extract().select(":scope > :not(summary)"))
            else:
                break


def unfold_one_figure(document: Tag) -> None:
    """If every figure is folded, move the last one, which gives least away, before its fold."""
    figures = document.select(f":is({_FIGURE_SELECTOR}):not(.lab-replay-mount *)")
    folds = [figure.find_parent(class_="lab-explanation") for figure in figures]
    if figures and all(folds) and (last_fold := folds[-1]):
        last_fold.insert_before(figures[-1].extract())
        last_fold.select("summary")[0].string = "Answer and explanation"
