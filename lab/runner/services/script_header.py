"""Lua that adds a key prefix to a script's own calls, because a script may build key names.

It applies the tables of `redis_commands` as `find_key_indexes` does. The prefix is the script's
last argument.
"""

import re
from collections.abc import Mapping

from lab.runner.services import redis_commands as commands

_SOURCE = rb"""
local redis = (function(original, prefix)
    local ranges, channel_ranges = {%(ranges)s}, {%(channel_ranges)s}
    local count_indexes, option_ranges = {%(count_indexes)s}, {%(option_ranges)s}
    local key_options = {%(key_options)s}

    local function remove_prefix(value)
        if type(value) == 'table' then
            for index, item in pairs(value) do value[index] = remove_prefix(item) end
        elseif type(value) == 'string' and value:sub(1, #prefix) == prefix then
            return value:sub(#prefix + 1)
        end
        return value
    end

    local function add_prefixes(name, args)
        local start = channel_ranges[name] and prefix:gsub('%%d+:$', '0:') or prefix
        local function add_range(first, last, step)
            for index = first, math.min(last < 0 and #args + 1 + last or last, #args), step or 1 do
                args[index] = start .. args[index]
            end
        end
        local function get_word(index) return tostring(args[index]):lower() end
        local range = ranges[name] or channel_ranges[name]
        if range then
            add_range(unpack(range))
        elseif count_indexes[name] then
            local index = count_indexes[name][1]
            add_range(index + 1, index + math.max(tonumber(args[index]) or 0, 0))
            if name:find('store$') then add_range(1, 1) end
        elseif name == 'xread' or name == 'xreadgroup' then
            local index = name == 'xread' and 1 or 4
            while index < #args and get_word(index) ~= 'streams' do index = index + 1 end
            add_range(index + 1, index + (#args - index) / 2)
        elseif name == 'scan' then
            local pattern = '*'
            for index = 2, #args - 1, 2 do
                if get_word(index) == 'match' then pattern = args[index + 1] end
            end
            table.insert(args, 'match')
            table.insert(args, prefix .. pattern)
        elseif option_ranges[name] then
            local key_count, first = unpack(option_ranges[name])
            add_range(1, key_count)
            for index = first, #args do
                local word = get_word(index)
                if word == 'db' then return false end
                if key_options[word] and not (word == 'get' and args[index + 1] == '#') then
                    add_range(index + 1, index + 1)
                end
            end
        else
            return false
        end
        return true
    end

    local function wrap_call(call, report_error) return function(name, ...)
        local args = {...}
        name = name:lower()
        if name == 'dbsize' then return #call('keys', prefix .. '*') end
        if not add_prefixes(name, args) then
            return report_error(string.format("%(refusal)s", name:upper()))
        end
        return remove_prefix(call(name, unpack(args)))
    end end

    remove_prefix(KEYS)
    return setmetatable({
        call = wrap_call(original.call, error),
        pcall = wrap_call(original.pcall, original.error_reply)
    }, {__index = original})
end)(redis, table.remove(ARGV))
local server = redis;
"""


def _format_table(table: Mapping[bytes, int | tuple[int, ...]]) -> bytes:
    """Return the fields of a Lua table, in which each value of `table` is an array."""
    return b",".join(
        b"['%s']={%s}" % (name, str(value).strip("()").encode()) for name, value in table.items()
    )


# This is one line, which keeps the line numbers in the script's errors.
SCRIPT_HEADER = re.sub(rb"\s+", b" ", _SOURCE) % {
    b"ranges": _format_table(commands.KEY_RANGES),
    b"channel_ranges": _format_table(commands.CHANNEL_RANGES),
    b"count_indexes": _format_table(commands.KEY_COUNT_INDEXES),
    b"option_ranges": _format_table(commands.OPTION_RANGES),
    b"key_options": _format_table(dict.fromkeys(commands.KEY_OPTIONS, ())),
    b"refusal": commands.REFUSAL,
}
