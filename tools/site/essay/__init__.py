"""The home page's essay: its tasks, their recordings, and the figures that show them."""
