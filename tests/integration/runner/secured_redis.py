"""A real Redis server with a plain port and a TLS port, for the tests of `LAB_REDIS_URL`."""

import re
import shlex
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import redis
import trustme
from cryptography.hazmat.primitives import serialization

from lab.runner.runtime import get_runtime
from lab.runner.services.redis_server import find_redis_executable
from tools.harness import ROOT
from tools.harness.servers import reserve_port, run_server

PASSWORD = "hunter2 p@ss/w:ö?r#d%20"
KEY_PASSWORD = "hunter2-key"
CREDENTIALS = f"lab:{quote(PASSWORD, safe='')}"
DOCUMENTED_ACL = shlex.split(
    re.search(r"(?m)^ACL SETUSER .*", (ROOT / "docs" / "start.md").read_text())[0]
)


@dataclass
class SecuredRedis:
    directory: Path
    port: int
    tls_port: int
    admin: redis.Redis

    def create_user(self, *extra_rules):
        """Define the user `lab` with the line in docs/start.md, followed by `extra_rules`."""
        command = [word.replace("PASSWORD", PASSWORD) for word in DOCUMENTED_ACL]
        self.admin.execute_command(*command[:3], "reset", *command[3:], *extra_rules)


@contextmanager
def run_secured_redis(directory):
    """Its certificate is for localhost, not for 127.0.0.1. Its default user has a password."""
    _write_certificates(directory)
    with reserve_port() as port, reserve_port() as tls_port:
        command = [find_redis_executable(), "--bind", "127.0.0.1", "--port", str(port)]
        command += ["--save", "", "--requirepass", "admin", "--tls-port", str(tls_port)]
        command += ["--tls-cert-file", "server.pem", "--tls-key-file", "server.pem"]
        command += ["--tls-ca-cert-file", "ca.pem", "--tls-auth-clients", "no"]
        with (
            run_server(command, directory / "redis.log", cwd=directory) as server,
            redis.Redis("127.0.0.1", port, password="admin", decode_responses=True) as admin,
        ):
            server.wait_for_log("Ready to accept")
            try:
                yield SecuredRedis(directory, port, tls_port, admin)
            finally:
                get_runtime().close()  # The supervisor connects once more, to delete its keys.


def _write_certificates(directory):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    server, client = authority.issue_cert("localhost"), authority.issue_cert("client.invalid")
    server.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    client.cert_chain_pems[0].write_to_path(directory / "client é.pem")
    client.private_key_pem.write_to_path(directory / "client.key")
    encrypted_key = serialization.load_pem_private_key(
        client.private_key_pem.bytes(), None
    ).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(KEY_PASSWORD.encode()),
    )
    (directory / "encrypted.key").write_bytes(encrypted_key)
