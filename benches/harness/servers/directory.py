"""slapd, filled with users in groups."""

import base64
import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager

from harness.rig import LOOPBACK, Rig, free_ports, run_tool
from harness.servers.process import Server, serve, settings

USERS = 100_000
DEPARTMENTS = 100
# Each user is in one group of each kind.
GROUPS = {"department": DEPARTMENTS, "team": 1_000, "project": 997}

SUFFIX = "dc=example,dc=com"
SERVICE = f"cn=portcullis,{SUFFIX}"
SERVICE_PASSWORD = "only-on-loopback"


def start_directory(rig: Rig) -> AbstractContextManager[Server]:
    # Filled once for the whole run: no scenario writes to it.
    folder = rig.folder / "directory"
    config = folder / "slapd.conf"
    if not folder.exists():
        folder.mkdir()
        config.write_text(settings("slapd.conf", folder=folder, suffix=SUFFIX, service=SERVICE))
        entries = folder / "entries.ldif"
        entries.write_text("\n".join(_entries()))
        run_tool("slapadd", "-q", "-f", config, "-l", entries)
    [port] = free_ports(1)
    # "-d" keeps it in the foreground.
    command = ("slapd", "-d", "0", "-f", str(config), "-h", f"ldap://{LOOPBACK}:{port}")
    return serve("slapd", command, folder, rig.load_core, port)


def _entries() -> Iterator[str]:
    yield f"dn: {SUFFIX}\nobjectClass: domain\ndc: example\n"
    yield f"dn: {SERVICE}\nobjectClass: person\ncn: portcullis\nsn: service\nuserPassword: {_ssha(SERVICE_PASSWORD)}\n"
    for unit in ("people", "groups"):
        yield f"dn: ou={unit},{SUFFIX}\nobjectClass: organizationalUnit\nou: {unit}\n"
    # load/logins.lua derives the same names and passwords.
    for n in range(USERS):
        groups = "".join(f"memberOf: cn={kind}{n % count},ou=groups,{SUFFIX}\n" for kind, count in GROUPS.items())
        yield (
            f"dn: {_user_dn(n)}\nobjectClass: inetOrgPerson\nuid: user{n}\ncn: User {n}\nsn: {n}\n"
            f"mail: user{n}@example.com\nuserPassword: {_ssha(f'password{n}')}\n{groups}"
        )
    for kind, count in GROUPS.items():
        for n in range(count):
            members = "".join(f"member: {_user_dn(user)}\n" for user in range(n, USERS, count))
            yield f"dn: cn={kind}{n},ou=groups,{SUFFIX}\nobjectClass: groupOfNames\ncn: {kind}{n}\n{members}"


def _user_dn(number: int) -> str:
    return f"uid=user{number},ou=people,{SUFFIX}"


def _ssha(password: str) -> str:
    """OpenLDAP's default scheme."""
    salt = os.urandom(4)
    return "{SSHA}" + base64.b64encode(hashlib.sha1(password.encode() + salt).digest() + salt).decode()
