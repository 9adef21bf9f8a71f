"""Running wrk with one of the scripts in this folder."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from harness.rig import LOOPBACK

HERE = Path(__file__).parent


@contextmanager
def wrk(
    script: str, arguments: Sequence[object], *, scheme: str, port: int, threads: int, connections: int, seconds: int
) -> Iterator[IO[str]]:
    """Gives its standard error, where the scripts report, and stops it afterwards."""
    command = [
        *("wrk", f"--threads={threads}", f"--connections={connections}", f"--duration={seconds}", "--timeout=30"),
        *(f"--script={HERE / script}", f"{scheme}://{LOOPBACK}:{port}", "--", *map(str, arguments)),
    ]
    environment = {**os.environ, "OPENSSL_CONF": str(HERE / "openssl.cnf")}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as child:
        assert child.stderr is not None
        try:
            yield child.stderr
        finally:
            child.kill()
