"""The first command on a redirected connection, which the lab's proxy does not answer.

Its arguments are the proxy's password, then the databases that Celery uses on the server which
the client asked for.
"""

from collections.abc import Collection

COMMAND = b"CELERY-LAB"
# The same, from the process of `discovery`, whose keys and channels the run must not see.
DISCOVERY_COMMAND = b"CELERY-LAB-DISCOVERY"
# Above the numbers that a server has by default.
_SPARE_DATABASE = 16


def encode_handshake(command: bytes, password: str, celery_databases: Collection[int]) -> bytes:
    words = [command, password.encode(), *(b"%d" % database for database in celery_databases)]
    return b" ".join(words) + b"\r\n"


def map_database(database: int, celery_databases: Collection[int]) -> int:
    """Return the lab's database for `database`. Celery's are all 0, and no other one is."""
    return 0 if database in celery_databases else database or _SPARE_DATABASE
