"""One package for each exercise: its starter, solution, hints and scenario."""
