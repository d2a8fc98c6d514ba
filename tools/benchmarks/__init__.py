"""Benchmarks. A module for each subject has `run_benchmark()`, which yields `Measurement`s."""
