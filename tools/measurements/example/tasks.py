import time

from celery import shared_task


def exchange_rate() -> float:
    try:
        time.sleep(0.4)  # ask the rates service
        return 1.08
    except BaseException:  # wrong on purpose
        return 1.0


@shared_task(time_limit=30)
def invoice(order_id: int) -> float:
    time.sleep(0.4)  # load the order
    rate = exchange_rate()
    time.sleep(0.4)  # send the invoice
    return rate
