"""Run an exercise's scenario on live workers, and evaluate expectations on its record."""
