"""Find the loops and the exception handlers of a code object. No source file is needed."""

import dis
import functools
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_CACHE_SIZE = 2048
_JUMP_OPCODES = {*dis.hasjrel, *dis.hasjabs}
_NO_FALL_THROUGH = (
    *("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"),
    *("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"),
)


class Handlers(NamedTuple):
    """The exception handlers of a code object.

    Attributes:
        offsets: The instructions that run while an exception is being handled.
        cleanup_lines: The lines of `finally` blocks, and of `except` blocks that re-raise.
    """

    offsets: frozenset[int]
    cleanup_lines: frozenset[int]


@functools.lru_cache(_CACHE_SIZE)
def find_handlers(code: CodeType) -> Handlers:
    targets, instructions = _map_exception_targets(code), code.co_code
    # A handler starts with PUSH_EXC_INFO. Its instructions share the target of that one.
    starts = {
        targets[offset]: offset
        for offset in targets
        if dis.opname[instructions[offset]] == "PUSH_EXC_INFO"
    }
    bodies, own_opnames = defaultdict(set), defaultdict(set)
    for offset in targets:
        path = [offset, *_follow_targets(targets, offset)]
        # A path through a handler's start comes from the block that the handler protects.
        enclosing = [
            starts[target]
            for target in path[1:]
            if target in starts and starts[target] not in path[1:]
        ]
        for start in enclosing:
            bodies[start].add(offset)
        if enclosing:
            opname = dis.opname[instructions[offset]]
            is_bare_raise = opname == "RAISE_VARARGS" and instructions[offset + 1] == 0
            own_opnames[enclosing[0]].add("bare raise" if is_bare_raise else opname)
    cleanup_offsets: set[int] = set()
    for start, body in bodies.items():
        is_with_or_bare_except = dis.opname[instructions[start + 2]] in (
            "WITH_EXCEPT_START",
            "POP_TOP",
        )
        is_finally = not is_with_or_bare_except and own_opnames[start].isdisjoint(
            ("CHECK_EXC_MATCH", "CHECK_EG_MATCH")
        )
        if is_finally or "bare raise" in own_opnames[start]:
            cleanup_offsets |= body - {start}
    # A `finally` block is compiled twice. Its lines also identify the copy for the normal path.
    cleanup_lines = {
        line for first, _, line in code.co_lines() if line and first in cleanup_offsets
    }
    return Handlers(frozenset().union(*bodies.values()), frozenset(cleanup_lines))


@functools.lru_cache(_CACHE_SIZE)
def find_checkpoints(code: CodeType) -> dict[int, int | None]:
    """Map each offset at which a loop can be interrupted to the first line of an iteration.

    A checkpoint lies between two iterations, and inside every `with` and `try` around the loop.
    """
    instructions = {instruction.offset: instruction for instruction in dis.get_instructions(code)}
    targets = _map_exception_targets(code)
    checkpoints = {}
    for jump, head in _find_back_edges(instructions, targets):
        if instructions[head].opname == "SEND":  # The loop inside `await` and `yield from`.
            continue
        first_statement = next(
            offset
            for offset, instruction in instructions.items()
            if offset >= head and instruction.opname != "NOP"
        )
        # The compiler leaves some instructions out of the exception table, such as the NOP of a
        # `try:` line. An exception there would skip the handlers around the loop.
        outer_targets = {target for offset, target in targets.items() if offset < head}
        is_enclosed = not outer_targets.isdisjoint(_follow_targets(targets, first_statement))
        covered = (offset for offset in (head, jump) if offset in targets or not is_enclosed)
        positions = instructions[head].positions
        checkpoints[next(covered, first_statement)] = positions and positions.lineno
    return checkpoints


def _find_back_edges(
    instructions: dict[int, dis.Instruction], targets: dict[int, int]
) -> Iterator[tuple[int, int]]:
    """Yield the offset and the destination of each jump that repeats a loop.

    The end of an `except` block also jumps backward, but it can be reached without its destination.
    """
    offsets = list(instructions)
    successors = {offset: [targets[offset]] if offset in targets else [] for offset in offsets}
    backward_jumps = defaultdict(list)
    for offset, next_offset in zip(offsets, [*offsets[1:], None], strict=True):
        instruction = instructions[offset]
        if next_offset is not None and instruction.opname not in _NO_FALL_THROUGH:
            successors[offset].append(next_offset)
        if instruction.opcode in _JUMP_OPCODES and instruction.opname != "END_ASYNC_FOR":
            successors[offset].append(instruction.argval)
            if instruction.argval <= offset:
                backward_jumps[instruction.argval].append(offset)
    for head, jumps in backward_jumps.items():
        reachable, pending = set(), [0]
        while pending:
            offset = pending.pop()
            if offset != head and offset not in reachable:
                reachable.add(offset)
                pending += successors[offset]
        yield from ((jump, head) for jump in jumps if jump not in reachable)


def _map_exception_targets(code: CodeType) -> dict[int, int]:
    """Map each offset in the exception table to the offset where an exception continues."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return {
        offset: entry.target for entry in entries for offset in range(entry.start, entry.end, 2)
    }


def _follow_targets(targets: dict[int, int], offset: int) -> Iterator[int]:
    """Yield the targets that an exception at `offset` passes if nothing stops it."""
    while offset in targets:
        offset = targets[offset]
        yield offset
