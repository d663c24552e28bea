"""The part of `scripts/conda-packages` that calls conda's own library."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


def fail(kind: type[BaseException], error: BaseException, _trace: object) -> None:
    packages = " ".join(sys.argv[2:])
    print(f"cannot install {packages}: {kind.__name__}: {error}", file=sys.stderr, flush=True)
    os._exit(1)


# The library's threads may still touch Python objects after a call returns, and crash an
# interpreter that is shutting down. So the process ends without that shutdown, failed or not.
sys.excepthook = fail
asyncio.run(main(*sys.argv[1:]))
os._exit(0)
