"""The timeline: lanes in seconds, then a scene in pixels, then SVG or matplotlib."""

from lab.rendering.timeline.figure import NARROW, WIDE, Timeline
from lab.rendering.timeline.scene import METADATA_KEY

__all__ = ["METADATA_KEY", "NARROW", "WIDE", "Timeline"]
