"""Usage: python -m tools.measurements.runners.async_runner asyncio|trio"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from tools.measurements.runners import reporting
from tools.measurements.workloads import WORKLOADS, Timing

_SUPPRESSED_EXCEPTIONS: dict[str, list[type[BaseException]]] = {
    "wait": [],
    "except_exception": [Exception],
    "bare_except": [BaseException],
}


async def _run_workload(
    name: str, timing: Timing, sleep: Callable[[float], Awaitable[None]]
) -> None:
    """Run the equivalent of `WORKLOADS[name]` that awaits `sleep`."""
    with reporting.report_outcome(name, timing):
        if name == "compute":
            WORKLOADS[name](timing.work)
            return
        deadline = time.monotonic() + timing.work
        with suppress(*_SUPPRESSED_EXCEPTIONS[name]):
            await sleep(timing.work)
        await sleep(max(0, deadline - time.monotonic()))


async def _run_on_asyncio() -> None:
    for name, timing in reporting.read_timings().items():
        with suppress(TimeoutError):
            async with asyncio.timeout(timing.limit):
                await _run_workload(name, timing, asyncio.sleep)


async def _run_on_trio() -> None:
    for name, timing in reporting.read_timings().items():
        with trio.move_on_after(timing.limit):
            await _run_workload(name, timing, trio.sleep)


if __name__ == "__main__":
    if sys.argv[1] == "trio":
        trio.run(_run_on_trio)
    else:
        asyncio.run(_run_on_asyncio())
