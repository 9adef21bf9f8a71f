"""The scenarios, by name. Each starts its own servers and yields its rows."""

from collections.abc import Callable, Iterator

from harness.results import Row
from harness.rig import Rig
from harness.scenarios import cache, control, logins, signed_in, websockets

SCENARIOS: dict[str, Callable[[Rig], Iterator[Row]]] = {
    "control": control.run,
    "signed-in": signed_in.run,
    "basic-login": logins.basic,
    "form-login": logins.form,
    "cache": cache.run,
    "websockets": websockets.run,
}
