"""Wrappers that emit events from Celery, its pools, its transport and the guard."""
