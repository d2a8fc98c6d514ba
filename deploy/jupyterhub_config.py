"""A class on one server. Each learner logs in with a Unix account in the group `learners`."""

import os
import sys

c = get_config()  # noqa: F821 (JupyterHub provides it)

c.JupyterHub.ip = "127.0.0.1"  # Put your HTTPS proxy in front of it.
c.PAMAuthenticator.allowed_groups = {"learners"}

# This runs as the learner, in their home directory, at every start of their server.
start_command = 'celery-lab start --no-launch && exec jupyterhub-singleuser "$@"'
c.Spawner.cmd = ["sh", "-c", start_command, "sh"]
c.Spawner.environment = {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
c.Spawner.default_url = "/lab/tree/my-lab/welcome.ipynb"
c.Spawner.http_timeout = 120  # A whole class logs in within the same minute.
