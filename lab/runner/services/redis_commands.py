"""Which arguments of each Redis command are keys. A command that is not listed is refused."""

from collections.abc import Sequence

REFUSAL = b"The lab refuses %s, because it could reach data outside this run's key prefix."


def _assign_range(commands: str, first: int, last: int, step: int = 1) -> dict[bytes, KeyRange]:
    return dict.fromkeys(commands.encode().split(), (first, last, step))


# The index of the first key, that of the last (negative: from the end), and the step.
type KeyRange = tuple[int, int, int]
_NO_KEYS = """
command discard echo exec info lastsave multi ping quit role time unwatch wait
"""
_ONE_KEY = """
append bitcount bitfield bitfield_ro bitpos decr decrby dump expire expireat expiretime geoadd
geodist geohash geopos georadius_ro georadiusbymember_ro geosearch get getbit getdel getex getrange
getset hdel hexists hexpire hexpireat hexpiretime hget hgetall hgetdel hgetex hincrby hincrbyfloat
hkeys hlen hmget hmset hpersist hpexpire hpexpireat hpexpiretime hpttl hrandfield hscan hset hsetex
hsetnx hstrlen httl hvals incr incrby incrbyfloat keys lindex linsert llen lpop lpos lpush lpushx
lrange lrem lset ltrim persist pexpire pexpireat pexpiretime pfadd psetex pttl restore rpop rpush
rpushx sadd scard set setbit setex setnx setrange sismember smembers smismember spop srandmember
srem sscan strlen ttl type xack xadd xautoclaim xclaim xdel xlen xpending xrange xrevrange xsetid
xtrim zadd zcard zcount zincrby zlexcount zmscore zpopmax zpopmin zrandmember zrange zrangebylex
zrangebyscore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore zrevrange zrevrangebylex
zrevrangebyscore zrevrank zscan zscore substr
"""
_TWO_KEYS = """
blmove brpoplpush geosearchstore lcs lmove rename renamenx rpoplpush smove zrangestore
"""
_ONLY_KEYS = """
del exists mget pfcount pfmerge sdiff sdiffstore sinter sinterstore sunion sunionstore touch unlink
watch
"""
KEY_RANGES = {
    **_assign_range(_NO_KEYS, 1, 0),
    **_assign_range(_ONE_KEY, 1, 1),
    **_assign_range(_TWO_KEYS, 1, 2),
    **_assign_range(_ONLY_KEYS, 1, -1),
    **_assign_range("blpop brpop bzpopmax bzpopmin", 1, -2),
    **_assign_range("mset msetnx", 1, -1, 2),
    **_assign_range("object xgroup xinfo", 2, 2),
    **_assign_range("bitop", 2, -1),
}
CHANNEL_RANGES = {
    **_assign_range("publish spublish", 1, 1),
    **_assign_range("psubscribe punsubscribe ssubscribe subscribe sunsubscribe unsubscribe", 1, -1),
}
# The index of the argument that gives the number of keys, which follow it.
KEY_COUNT_INDEXES = {
    **dict.fromkeys(b"lmpop sintercard zdiff zinter zintercard zmpop zunion".split(), 1),
    **dict.fromkeys(b"blmpop bzmpop eval eval_ro zdiffstore zinterstore zunionstore".split(), 2),
}
# The number of leading keys, and the index of the first option, of the commands with `KEY_OPTIONS`.
OPTION_RANGES = {
    b"copy": (2, 3),
    b"georadius": (1, 6),
    b"georadiusbymember": (1, 5),
    b"sort": (1, 2),
    b"sort_ro": (1, 2),
}
# The options whose value is a key, or a pattern of keys.
KEY_OPTIONS = b"by", b"get", b"store", b"storedist"


def find_key_indexes(command: Sequence[bytes]) -> Sequence[int]:
    """Return the indexes of the keys or channels in `command`, whose name is in lowercase.

    Raises:
        LookupError, ValueError: The command is not known, or it is malformed.
    """
    name = command[0]
    if key_range := KEY_RANGES.get(name) or CHANNEL_RANGES.get(name):
        first, last, step = key_range
        return range(len(command))[first : last + 1 or None : step]
    if name in KEY_COUNT_INDEXES:
        index = KEY_COUNT_INDEXES[name]
        destination = [1] if name.endswith(b"store") else []
        return [*destination, *range(len(command))[index + 1 :][: int(command[index])]]
    words = [argument.lower() for argument in command]
    if name in (b"xread", b"xreadgroup"):
        first = words.index(b"streams", 4 if name == b"xreadgroup" else 1) + 1
        return range(first, first + (len(command) - first) // 2)
    key_count, first_option = OPTION_RANGES[name]
    indexes = list(range(len(command))[1 : key_count + 1])
    for index in range(first_option, len(command) - 1):
        if index in indexes:
            continue
        if words[index] == b"db":
            raise LookupError(name)
        # `GET #` returns the element itself.
        if words[index] in KEY_OPTIONS and words[index : index + 2] != [b"get", b"#"]:
            indexes.append(index + 1)
    return indexes
