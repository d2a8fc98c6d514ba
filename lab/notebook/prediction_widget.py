"""The widget that displays a question or its answer.

Its traits go one way, to the browser. The learner's pick stays there (see predictions.js),
because a busy kernel cannot receive a widget's message, and one that restarts forgets it.
"""

import anywidget
import traitlets

from lab.notebook.prediction_outputs import SCRIPT, STYLE


class PredictionWidget(anywidget.AnyWidget):
    _esm = SCRIPT
    _css = STYLE
    role = traitlets.Enum(["question", "answer"]).tag(sync=True)
    question = traitlets.Dict().tag(sync=True)
    answer = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    is_running = traitlets.Bool().tag(sync=True)
    has_switch = traitlets.Bool().tag(sync=True)
