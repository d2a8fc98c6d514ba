"""Let the bank recognise a repeat.

With `acks_late` a message runs at least once, and without it at most once. A
flag of your own cannot make that exactly once, because the worker can die
between the flag and the charge. The bank records the key and the payment
together. The order's id is the same on every delivery.

Asking `was_charged` first passes here too, but is weaker: two deliveries that
overlap can both be told no.
"""

from celery import Celery

from lab.workshop.services import charge, save

app = Celery("billing")


@app.task(acks_late=True)
def take_payment(order: str, customer: str, cents: int) -> None:
    charge(customer, cents, order, idempotency_key=order)
    save(order, "paid")
