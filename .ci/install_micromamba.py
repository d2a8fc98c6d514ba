"""Usage: python install_micromamba.py PREFIX. Installs conda-forge's micromamba in PREFIX/bin.

Debian 12 does not package micromamba, and its authors publish no wheel of it. rattler is a conda
client that has one.
"""

import asyncio
import sys

import rattler


async def install_micromamba(prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["micromamba==2.9.0"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_micromamba(sys.argv[1]))
