"""Compare the lab's version with that of the agent, which may be installed separately.

Another version of the agent lacks names that the lab imports. So the command calls
`check_agent_version` first, and `lab.runner` calls it when it is imported.
"""

import celery_timeout_agent
from lab.errors import LabError
from lab.version import VERSION


def is_agent_compatible() -> bool:
    return celery_timeout_agent.__version__ == VERSION


def check_agent_version() -> None:
    if not is_agent_compatible():
        raise LabError(
            f"celery-timeout-lab {VERSION} needs the agent of the same version, but "
            f"celery-timeout-agent {celery_timeout_agent.__version__} is installed. Upgrade it, "
            "or uninstall it to use the lab's own copy."
        )
