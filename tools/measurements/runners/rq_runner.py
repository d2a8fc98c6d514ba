"""Usage: python -m tools.measurements.runners.rq_runner REDIS_URL"""

import sys
import uuid

from redis import Redis
from rq import Queue, Worker

from tools.measurements.runners import reporting


def main(redis_url: str) -> None:
    queue = Queue(uuid.uuid4().hex, connection=Redis.from_url(redis_url))
    for name, timing in reporting.read_timings().items():
        queue.enqueue(reporting.run_workload, name, *timing, job_timeout=timing.limit)
    Worker([queue], connection=queue.connection).work(burst=True, logging_level="CRITICAL")


if __name__ == "__main__":
    main(*sys.argv[1:])
