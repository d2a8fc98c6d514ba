"""The learner's directory: its files, its upgrades and the saved progress."""
