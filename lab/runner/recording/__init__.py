"""Turns the event log of a live run into its record."""
