"""One request on a connection of its own, for probes and counters."""

import ssl
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path

from harness.rig import LOOPBACK, BenchError

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes


def trusting(certificate: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=certificate)
    # The certificate's names are in no DNS: servers are reached by address.
    context.check_hostname = False
    return context


def fetch(
    port: int,
    path: str,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
    method: str = "GET",
) -> Reply:
    connection = (
        HTTPSConnection(LOOPBACK, port, timeout=TIMEOUT_SECONDS, context=tls)
        if tls
        else HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_SECONDS)
    )
    try:
        with closing(connection):
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.read())
    except (OSError, HTTPException) as error:
        raise BenchError(f"{method} {path} on port {port} failed: {error!r}") from error
