"""A counting semaphore over the machine's CPU cores, shared by all pytest processes and threads."""

import fcntl
import os
from contextlib import ExitStack, contextmanager

from lab.polling import wait_until

ALL_CORES = os.process_cpu_count()
# All cores, and no other reservation begins, even of zero cores: starting workers uses the CPU too.
EXCLUSIVE = ALL_CORES + 1


class CorePool:
    """Each core is a lock file in `directory`. The operating system unlocks it on exit."""

    def __init__(self, directory):
        self._directory = directory

    @contextmanager
    def reserve_cores(self, core_count):
        """Wait until `core_count` cores are free, and hold them for the length of the block."""
        with ExitStack() as stack:
            if core_count:
                self._acquire_cores(min(core_count, ALL_CORES), stack)
            exclusive_file = stack.enter_context((self._directory / "exclusive.lock").open("w"))
            fcntl.flock(exclusive_file, fcntl.LOCK_EX)
            if core_count != EXCLUSIVE:
                exclusive_file.close()
            yield

    def _acquire_cores(self, core_count, stack):
        free_files = [
            stack.enter_context((self._directory / f"core-{index}.lock").open("w"))
            for index in range(ALL_CORES)
        ]

        def acquire_one_core():
            for file in free_files:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                free_files.remove(file)
                return True
            return False

        # One caller acquires at a time, so a request for several cores cannot deadlock or starve.
        with (self._directory / "queue.lock").open("w") as queue_file:
            fcntl.flock(queue_file, fcntl.LOCK_EX)
            for _ in range(core_count):
                wait_until(acquire_one_core, interval=0.02)
