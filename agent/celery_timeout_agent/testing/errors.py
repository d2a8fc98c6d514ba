"""The fixture's exception."""


class FixtureError(Exception):
    """Bad input, a broken set-up or a refused database. The message says what to do."""
