"""Find the ACL rules that a Redis user lacks, without writing anything.

`ACL DRYRUN` is for administrators. But Redis also checks a command's permissions as it queues it
in a transaction, and discards the transaction when the connection closes.
"""

from collections.abc import Sequence

from redis import Redis, ResponseError
from redis.connection import ConnectionInterface

KEY_RULE = "~celery-lab:*"
# Redis compares the pattern of a PSUBSCRIBE literally, and kombu's has the run's own key prefix.
CHANNEL_RULE = "allchannels"
# These are harmless, and cannot be queued. They end with a transaction open.
_TRANSACTION_COMMANDS = ["WATCH KEY", "UNWATCH", "MULTI", "EXEC", "MULTI"]
# What kombu, Celery's result backend, their Lua scripts and the lab send, with valid arguments.
_QUEUED_COMMANDS = """
PING, TIME, SCAN 0, EVAL 0 0,
DEL KEY, UNLINK KEY, EXISTS KEY, EXPIRE KEY 1, PEXPIRE KEY 1,
GET KEY, MGET KEY, SET KEY 1, SETEX KEY 1 1, INCRBY KEY 1,
HGET KEY 1, HSET KEY 1 1, HDEL KEY 1,
LLEN KEY, LPUSH KEY 1, LRANGE KEY 0 0, RPUSH KEY 1, RPOP KEY, BRPOP KEY 1,
SADD KEY 1, SISMEMBER KEY 1, SMEMBERS KEY, SREM KEY 1,
ZADD KEY 1 1, ZCOUNT KEY 0 0, ZRANGE KEY 0 0, ZRANGEBYSCORE KEY 0 0, ZREM KEY 1,
PUBLISH KEY 1, SUBSCRIBE KEY, UNSUBSCRIBE KEY, PSUBSCRIBE KEY, PUNSUBSCRIBE KEY
"""


def find_missing_permissions(client: Redis, key_prefix: str) -> list[str]:
    """Return the rules to add, such as `+brpop`. Raise for another error, such as READONLY."""
    pool, key = client.connection_pool, f"{key_prefix}permission-check"
    connection = pool.connection_class(**pool.connection_kwargs)
    try:
        rules = _find_denied(connection, _TRANSACTION_COMMANDS, key)
        if "+multi" not in rules:
            rules += _find_denied(connection, _QUEUED_COMMANDS.split(","), key)
    finally:
        connection.disconnect()
    return list(dict.fromkeys(rules))


def _find_denied(connection: ConnectionInterface, commands: Sequence[str], key: str) -> list[str]:
    argument_lists = [command.replace("KEY", key).split() for command in commands]
    connection.send_packed_command(connection.pack_commands(argument_lists))
    rules: list[str] = []
    for arguments in argument_lists:
        try:
            connection.read_response()
        except ResponseError as error:
            if "permissions" in str(error):
                rules.append(_get_rule(arguments, str(error)))
            elif not rules:  # Otherwise it may follow from a denial, as EXEC without MULTI does.
                raise
    return rules


def _get_rule(arguments: list[str], message: str) -> str:
    """Return the rule that grants what `message` denies. Its wording depends on the version."""
    if "permissions to run" in message:
        return f"+{arguments[0].lower()}"
    return CHANNEL_RULE if arguments[0].endswith(("PUBLISH", "SUBSCRIBE")) else KEY_RULE
