"""Refuse pika's and py-amqp's connections to the app's broker, before the app exists too."""

import functools
from typing import Any

from .addresses import format_address
from .redirects import make_amqp_error, redirects


def patch_amqp(module: Any) -> None:
    """Patch `amqp.transport`."""
    connect = module._AbstractTransport.connect

    @functools.wraps(connect)
    def connect_unless_broker(transport: Any) -> None:
        _check_server(transport)
        connect(transport)

    module._AbstractTransport.connect = connect_unless_broker


def patch_pika(module: Any) -> None:
    """Patch `pika.adapters.utils.connection_workflow`, through which every adapter connects."""
    start = module.AMQPConnectionWorkflow.start

    @functools.wraps(start)
    def start_unless_broker(
        workflow: Any, connection_configs: Any, *args: Any, **kwargs: Any
    ) -> None:
        for parameters in connection_configs:
            _check_server(parameters)
        start(workflow, connection_configs, *args, **kwargs)

    module.AMQPConnectionWorkflow.start = start_unless_broker


def _check_server(parameters: Any) -> None:
    address = format_address(parameters.host, parameters.port)
    if redirects.classify_server(address):
        raise make_amqp_error(address)
