"""The replay's player as a Jupyter widget. Import this lazily."""

import anywidget
import traitlets

from lab.rendering.replay import PLAYER_SCRIPT, PLAYER_STYLE


class ReplayWidget(anywidget.AnyWidget):
    # As text: given a path, anywidget starts a thread that watches the file.
    _esm = PLAYER_SCRIPT.read_text("utf-8")
    _css = PLAYER_STYLE.read_text("utf-8")
    replay = traitlets.Dict().tag(sync=True)
