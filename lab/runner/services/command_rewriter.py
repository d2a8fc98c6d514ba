"""Rewrite Redis commands so that they reach only the keys and channels under one prefix.

Key `k` of database `n` is stored as `PREFIXn:k`. Channels belong to no database, and use 0.
"""

import hashlib
import re
from collections.abc import Collection

from celery_timeout_agent.probe.isolation.handshake import map_database
from lab.runner.services.redis_commands import CHANNEL_RANGES, REFUSAL, find_key_indexes
from lab.runner.services.script_header import SCRIPT_HEADER

type Command = list[bytes]

_OK = b"+OK\r\n"
_CLIENT_SUBCOMMANDS = {b"getname", b"id", b"info", b"no-evict", b"no-touch", b"setinfo", b"setname"}
_DELETE_KEYS = b"""
for _, key in ipairs(redis.call('keys', '*')) do redis.call('del', key) end
return redis.status_reply('OK')
"""
_COUNT_KEYS = b"return redis.call('dbsize')"


def encode_string(value: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(value), value)


class CommandRewriter:
    """The state of one connection. `scripts` maps SHA-1 to source, and is shared among them."""

    def __init__(
        self, prefix: str, scripts: dict[bytes, bytes], celery_databases: Collection[int] = (0,)
    ) -> None:
        self._celery_databases = celery_databases
        self._prefix, self._scripts = prefix.encode(), scripts
        self._channel_prefix = self._prefix + b"0:"
        self._reply_marker = self._prefix + b"reply:"
        self._key_pattern = re.compile(re.escape(self._prefix) + rb"\d+:")
        self._select_database(0)

    def _select_database(self, database: int) -> None:
        self._key_prefix = b"%s%d:" % (self._prefix, map_database(database, self._celery_databases))

    def rewrite_command(self, command: Command) -> Command:
        """Return the command to send in place of `command`."""
        try:
            return self._rewrite_known_command([command[0].lower(), *command[1:]])
        except LookupError, ValueError:
            name = re.sub(rb"[^\w.]", b"?", command[0][:40]).upper()
            return self.request_reply(b"-ERR %s\r\n" % (REFUSAL % name))

    def request_reply(self, reply: bytes) -> Command:
        """Return a command that the client sees answered with `reply`, in order in a pipeline."""
        return [b"ping", self._reply_marker + reply]

    def rewrite_reply(self, value: bytes) -> bytes:
        """Return what to send to the client in place of the bulk string `value`."""
        if value.startswith(self._reply_marker):
            return value.removeprefix(self._reply_marker)
        match = self._key_pattern.match(value)
        return encode_string(value[match.end() :] if match else value)

    def _rewrite_known_command(self, command: Command) -> Command:
        match command:
            case [b"auth", *_]:
                return self.request_reply(_OK)
            case [b"hello", *_]:
                return command[:2]
            case [b"select", database]:
                self._select_database(int(database))
                return self.request_reply(_OK)
            case [b"client", subcommand, *_] if subcommand.lower() in _CLIENT_SUBCOMMANDS:
                return command
            case [b"scan", cursor, *options]:
                pairs = dict(zip(map(bytes.lower, options[::2]), options[1::2], strict=True))
                pairs[b"match"] = self._key_prefix + pairs.get(b"match", b"*")
                return [b"scan", cursor, *(word for pair in pairs.items() for word in pair)]
            case [b"memory", subcommand, key, *options] if subcommand.lower() == b"usage":
                return [b"memory", subcommand, self._key_prefix + key, *options]
            case [b"pubsub", subcommand] if subcommand.lower() == b"channels":
                return [*command, self._channel_prefix + b"*"]
            case [b"pubsub", subcommand, *names] if subcommand.lower() in (b"channels", b"numsub"):
                return [b"pubsub", subcommand, *(self._channel_prefix + name for name in names)]
            case [b"flushdb", *_]:
                return self.rewrite_command([b"eval", _DELETE_KEYS, b"0"])
            case [b"flushall", *_]:
                return [b"eval", SCRIPT_HEADER + _DELETE_KEYS, b"0", self._prefix]
            case [b"dbsize"]:
                return self.rewrite_command([b"eval", _COUNT_KEYS, b"0"])
            case [b"script", subcommand, source] if subcommand.lower() == b"load":
                return self.request_reply(encode_string(self._store_script(source)))
            case [b"script", subcommand, *digests] if subcommand.lower() == b"exists":
                flags = (b":%d\r\n" % (digest.lower() in self._scripts) for digest in digests)
                return self.request_reply(b"*%d\r\n%s" % (len(digests), b"".join(flags)))
            case [b"script", subcommand, *_] if subcommand.lower() == b"flush":
                self._scripts.clear()
                return self.request_reply(_OK)
            case [b"evalsha" | b"evalsha_ro" as name, digest, *arguments]:
                if (script := self._scripts.get(digest.lower())) is None:
                    return self.request_reply(b"-NOSCRIPT No matching script. Please use EVAL.\r\n")
                return self.rewrite_command([name.replace(b"sha", b""), script, *arguments])
            case [b"eval" | b"eval_ro", source, *_]:
                self._store_script(source)
                # A shebang line must stay first.
                start = source.index(b"\n") + 1 if source.startswith(b"#!") else 0
                command[1] = source[:start] + SCRIPT_HEADER + source[start:]
                return [*self._add_prefixes(command), self._key_prefix]
        return self._add_prefixes(command)

    def _add_prefixes(self, command: Command) -> Command:
        prefix = self._channel_prefix if command[0] in CHANNEL_RANGES else self._key_prefix
        for index in find_key_indexes(command):
            # On a private server, the backend's `get_key_for_task` includes the prefix.
            command[index] = prefix + command[index].removeprefix(prefix)
        return command

    def _store_script(self, source: bytes) -> bytes:
        digest = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
        self._scripts[digest] = source
        return digest
