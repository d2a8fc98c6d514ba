"""`lab.interact`: controls that run a task again with other settings."""

from lab.notebook.interact.controls import interact

__all__ = ["interact"]
