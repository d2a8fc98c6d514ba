"""Scripts that run the shared workloads under the time limit of another system.

Each reads a JSON object from standard input, which maps a workload's name to its `Timing`, and
prints one JSON line for each workload.
"""
