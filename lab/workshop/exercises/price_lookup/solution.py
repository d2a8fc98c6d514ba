"""Catch the errors that you can handle, and no others.

The limit raises `gevent.Timeout` inside `download`, once. The bare `except:`
took it for a supplier's error, and after that the task had no limit. A handler
in `refresh` cannot help, because the nearest one wins. `except Exception` also
works, since the timeout is a `BaseException`.
"""

from celery import Celery

from lab.workshop.services import cached, download, save

app = Celery("shop")


def current_price(sku: str) -> int:
    try:
        return int(download(f"https://supplier.example/{sku}"))
    except ConnectionError, ValueError:
        return int(cached(sku))


def price_list(skus: list[str]) -> dict[str, int]:
    return {sku: current_price(sku) for sku in skus}


@app.task(time_limit=0.5)
def refresh(shop: str, skus: list[str]) -> None:
    save(shop, price_list(skus))
