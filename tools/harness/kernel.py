"""A kernel without a server, which is sent cells as JupyterLab sends them."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager

_TIMEOUT_SECONDS = 120
Message = dict[str, Any]


class InteractiveKernel:
    """Its requests allow `input()`, so the lab draws live timelines and creates widgets."""

    def __init__(self, manager: KernelManager, client: Any) -> None:
        self.manager, self._client = manager, client

    def execute_cell(
        self,
        source: str,
        on_message: Callable[[Message], None] = lambda message: None,
        cell_id: str | None = None,
    ) -> list[Message]:
        """Run `source`, and return the messages that it published."""
        content = {"code": source, "silent": False, "allow_stdin": True, "stop_on_error": False}
        metadata = {"cellId": cell_id or uuid.uuid4().hex}
        request = self._client.session.msg("execute_request", content, metadata=metadata)
        self._client.shell_channel.send(request)
        messages: list[Message] = []
        while not messages or messages[-1]["content"].get("execution_state") != "idle":
            message = self._client.get_iopub_msg(timeout=_TIMEOUT_SECONDS)
            if message["parent_header"].get("msg_id") == request["header"]["msg_id"]:
                messages.append(message)
                on_message(message)
        return messages


def get_live_frame(message: Message) -> str:
    """Return the HTML of the live timeline in `message`, or an empty string."""
    html: str = message["content"].get("data", {}).get("text/html", "")
    return html if html.startswith('<div class="lab-live"') else ""


@contextmanager
def start_interactive_kernel() -> Iterator[InteractiveKernel]:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        # Unix sockets: kernels that start concurrently can otherwise select the same TCP port.
        manager = KernelManager(transport="ipc", ip=str(Path(directory, ".kernel")))
        manager.start_kernel(cwd=directory)
        stack.callback(manager.shutdown_kernel)
        client = manager.blocking_client()
        client.start_channels()
        stack.callback(client.stop_channels)
        client.wait_for_ready(_TIMEOUT_SECONDS)
        yield InteractiveKernel(manager, client)
