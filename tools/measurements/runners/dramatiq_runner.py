"""Usage: python -m tools.measurements.runners.dramatiq_runner threads|gevent REDIS_URL"""

import sys


def main(mode: str, redis_url: str) -> None:
    if mode == "gevent":
        from gevent import monkey

        # As `dramatiq-gevent` does, before Dramatiq is imported and chooses its mechanism.
        monkey.patch_all()
    import uuid

    import dramatiq
    from dramatiq.brokers.redis import RedisBroker
    from dramatiq.middleware import TimeLimit

    from tools.measurements.runners import reporting

    # With the default interval of 1000 ms, a stopped task could be classified as late.
    middleware = [TimeLimit(interval=20)]
    broker = RedisBroker(url=redis_url, namespace=uuid.uuid4().hex, middleware=middleware)
    actor = dramatiq.actor(broker=broker)(reporting.run_workload)
    broker.emit_after("process_boot")
    for name, timing in reporting.read_timings().items():
        actor.send_with_options(args=(name, *timing), time_limit=timing.limit * 1000)
    worker = dramatiq.Worker(broker, worker_threads=1, worker_timeout=50)
    worker.start()
    broker.join(actor.queue_name)
    worker.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
