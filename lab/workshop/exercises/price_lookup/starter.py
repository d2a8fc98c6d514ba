"""Yesterday's prices.

Symptom: `refresh` has a 0.5 s limit. When the supplier is slow it runs far past
that, saves yesterday's prices as today's, and reports SUCCESS.

Goal: when the supplier is slow, the task fails at its limit and saves nothing.
When the supplier refuses the connection or sends nonsense, the cached price is
still used. Keep the limit.

Deployment: one gevent worker.
"""

from celery import Celery

from lab.workshop.services import cached, download, save

app = Celery("shop")


def current_price(sku: str) -> int:
    try:
        return int(download(f"https://supplier.example/{sku}"))
    except:  # noqa: E722 - wrong on purpose
        return int(cached(sku))


def price_list(skus: list[str]) -> dict[str, int]:
    return {sku: current_price(sku) for sku in skus}


@app.task(time_limit=0.5)
def refresh(shop: str, skus: list[str]) -> None:
    save(shop, price_list(skus))
