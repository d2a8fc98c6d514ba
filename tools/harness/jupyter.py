"""Run a notebook's cells through a Jupyter server's API, as JupyterLab's front end does."""

import json
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

import requests
import websocket

_TIMEOUT_SECONDS = 120
# The player needs both of these JupyterLab extensions.
WIDGET_EXTENSIONS = {"@jupyter-widgets/jupyterlab-manager", "anywidget"}


class Kernel:
    def __init__(self, kernel_id: str, connection: websocket.WebSocket) -> None:
        self.id = kernel_id
        self._connection = connection

    def submit_cell(self, source: str) -> str:
        """Request that `source` be run, without waiting. Return the id of the request."""
        request_id = uuid.uuid4().hex
        request = {
            "channel": "shell",
            "header": {
                "msg_id": request_id,
                "msg_type": "execute_request",
                "session": request_id,
                "version": "5.3",
            },
            "parent_header": {},
            "metadata": {},
            "content": {"code": source, "silent": False, "store_history": True},
        }
        self._connection.send(json.dumps(request))
        return request_id

    def execute_cell(self, source: str) -> str:
        """Run `source` and return its output as text. Raise `RuntimeError` if it raises."""
        request_id, outputs = self.submit_cell(source), list[str]()
        while True:
            message = json.loads(self._connection.recv())
            content = message["content"]
            if message["parent_header"].get("msg_id") != request_id:
                continue
            if message["msg_type"] == "error":
                raise RuntimeError("\n".join([source, *content["traceback"]]))
            if content.get("execution_state") == "idle":
                return "\n".join(outputs)
            if text := content.get("text") or content.get("data", {}).get("text/plain"):
                outputs.append(text)


class JupyterClient:
    def __init__(self, base_url: str, token: str) -> None:
        self.base_url = base_url
        self._headers = {"Authorization": f"token {token}"}

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Use the URL that the server printed, which includes its token."""
        parts = urlsplit(url)
        return cls(f"http://{parts.netloc}", parse_qs(parts.query)["token"][0])

    def send_request(self, method: str, path: str, **options: Any) -> requests.Response:
        url = f"{self.base_url}/{path}"
        response = requests.request(
            method, url, headers=self._headers, timeout=_TIMEOUT_SECONDS, **options
        )
        response.raise_for_status()
        return response

    def list_extensions(self) -> set[str]:
        """Return the prebuilt extensions that JupyterLab's page loads."""
        page = self.send_request("GET", "lab").text
        config = json.loads(
            page.partition('id="jupyter-config-data"')[2]
            .partition(">")[2]
            .partition("</script>")[0]
        )
        return {extension["name"] for extension in config["federated_extensions"]}

    def read_code_cells(self, path: str) -> list[str]:
        notebook = self.send_request("GET", f"api/contents/{path}").json()["content"]
        return [cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code"]

    def run_notebook(self, path: str) -> str:
        """Run every code cell in a new kernel, and return the outputs as text."""
        with self.start_kernel(path) as kernel:
            return "\n".join(map(kernel.execute_cell, self.read_code_cells(path)))

    @contextmanager
    def start_kernel(self, path: str) -> Iterator[Kernel]:
        """Run a new kernel for the notebook at `path` for the duration of the block."""
        model = {"path": path, "type": "notebook", "kernel": {"name": "python3"}}
        session = self.send_request("POST", "api/sessions", json=model).json()
        kernel_url = f"{self.base_url}/api/kernels/{session['kernel']['id']}/channels"
        try:
            connection = websocket.create_connection(
                kernel_url.replace("http", "ws", 1), _TIMEOUT_SECONDS, header=self._headers
            )
            with closing(connection):
                yield Kernel(session["kernel"]["id"], connection)
        finally:
            self.send_request("DELETE", f"api/sessions/{session['id']}")
