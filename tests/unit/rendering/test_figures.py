"""The matplotlib figures: charts, and the timeline to annotate."""

import io
import re
from xml.etree import ElementTree

import matplotlib.image
import pytest

import lab
from lab.rendering.timeline import NARROW
from tests.unit.model.record_builder import RecordBuilder

ROWS = [{"pool": "gevent", "fetch": 0.62, "parse": 3.1}, {"pool": "<b>$x$", "fetch": None}]


def list_texts(svg):
    return [element.text for element in ElementTree.XML(svg).findall(".//{*}text")]


@pytest.mark.parametrize("width", [350, 720])
def test_line_at_one_second_is_saved_on_the_one_second_tick(width):
    builder = RecordBuilder()
    builder.start_task().succeed(1.5)
    timeline = builder.build().timeline()
    figure, file = timeline.to_figure(width), io.BytesIO()
    (axes,) = figure.axes
    axes.axvline(1.0, color="#ff0000", linewidth=3)
    figure.savefig(file, format="png", dpi=72)
    file.seek(0)
    _, columns = (matplotlib.image.imread(file)[..., :3] == (1, 0, 0)).all(axis=2).nonzero()
    (tick,) = (item for item in timeline.build_scene(width).items if item[2] == "1 s")
    assert columns.mean() == pytest.approx(tick.x, abs=1.5)


def test_bar_chart_has_each_value_as_a_bar_a_label_and_alt_text():
    figure = lab.bar_chart(ROWS, title="Run time", unit="s", limit=1)
    assert [bar.get_width() for bar in figure.axes[0].patches] == [0.62, 0, 3.1, 0]
    assert {"0.62 s", "no value", "<b>$x$", "limit: 1 s"} <= set(list_texts(figure.render_svg()))
    assert figure.description == (
        "Bar chart: Run time. pool gevent: fetch 0.62 s, parse 3.1 s. "
        "pool <b>$x$: fetch no value, parse no value. The limit is 1 s."
    )


def test_line_chart_is_ordered_by_x():
    figure = lab.line_chart([{"slots": 8, "time": 1}, {"slots": 2, "time": 4}], title="Time")
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[2, 4], [8, 1]]


def test_chart_has_a_narrow_layout_and_every_color_follows_the_dark_scheme():
    figure = lab.bar_chart(ROWS, title="Time for forty tasks on each of three pools", limit=1)
    narrow = figure.render_narrow_svg()
    assert float(ElementTree.XML(narrow).get("width")) == NARROW
    assert figure.get_suptitle() in list_texts(figure.render_svg())
    colored = [tag for tag in re.findall("<[^>]+>", narrow) if re.search("#[0-9a-f]{6}\\b", tag)]
    assert colored
    assert [tag for tag in colored if 'class="lab-' not in tag] == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "list of dicts"),
        ({"gevent": 1}, "list of dicts"),
        ([{"pool": "gevent"}], "a column of labels and 1 to 5 columns"),
        ([{"pool": "gevent", "time": "3 s"}], r"rows\[0\]\['time'\] must be a finite number"),
    ],
)
def test_bad_rows_are_an_error(rows, message):
    with pytest.raises(lab.LabError, match=message):
        lab.bar_chart(rows, title="Time")
