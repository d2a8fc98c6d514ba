"""Starts brokers and workers, sends tasks, records the run, and stops everything."""

from lab.agent_version import check_agent_version

check_agent_version()
