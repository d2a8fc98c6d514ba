"""Charged twice.

Symptom: a worker was killed during a deploy, the broker delivered its
unfinished tasks again, and some customers paid twice for one order.

Goal: each order is charged exactly once and marked as paid, wherever the worker
dies. A customer may place two orders for the same amount. services.md says what
`charge` offers.

Deployment: one gevent worker. The checker kills it, redelivers its messages and
starts another.
"""

from celery import Celery

from lab.workshop.services import charge, save

app = Celery("billing")


@app.task(acks_late=True)
def take_payment(order: str, customer: str, cents: int) -> None:
    charge(customer, cents, order)
    save(order, "paid")
