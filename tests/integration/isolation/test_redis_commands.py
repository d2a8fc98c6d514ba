"""The lab's table of key arguments agrees with the server's own."""

import pytest

from lab.runner.services.redis_commands import KEY_RANGES, find_key_indexes


def test_key_ranges_match_the_servers(other_redis):
    specifications = other_redis.command()
    # The server gives these no keys: KEYS takes a pattern, and the others have subcommands.
    names = {name.decode() for name in KEY_RANGES} - {"keys", "object", "xgroup", "xinfo"}
    names &= specifications.keys()
    assert len(names) > 100
    for name in names:
        fields = "first_key_pos", "last_key_pos", "step_count"
        expected = tuple(specifications[name][field] for field in fields)
        assert KEY_RANGES[name.encode()] == (expected if any(expected) else (1, 0, 1)), name
        assert "movablekeys" not in specifications[name]["flags"], name


@pytest.mark.parametrize(
    "text",
    [
        "blmpop 0 2 a b left",
        "copy a b replace",
        "eval script 1 a b",
        "georadius a 0 0 1 km",
        "object encoding a",
        "sintercard 2 a b limit 1",
        "sort a limit 0 1 alpha",
        "xgroup create a group 0",
        "xread count 1 streams a b 0 0",
        "xreadgroup group streams consumer streams a >",
        "zunionstore a 2 b c weights 1 2",
    ],
)
def test_movable_keys_match_the_servers(other_redis, text):
    words = text.split()
    keys = [words[index] for index in find_key_indexes(text.encode().split())]
    assert keys == other_redis.command_getkeys(*words)
