"""The replay: Python computes the steps of a run, and player.js draws them."""

from lab.rendering.replay.figure import MIME_TYPE, PLAYER_SCRIPT, PLAYER_STYLE, Replay

__all__ = ["MIME_TYPE", "PLAYER_SCRIPT", "PLAYER_STYLE", "Replay"]
