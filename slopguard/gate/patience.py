"""How many seconds of silence each installer allows an index."""

import math
from collections.abc import Mapping
from contextlib import suppress

_LONGEST = 86_400


def seconds(*settings: object, default: float) -> float:
    """The first that is a length of time. The installer itself complains of any other."""
    for setting in settings:
        with suppress(ValueError):
            if (value := float(str(setting))) > 0:
                return min(value, _LONGEST)
    return default


def of_pip(*layers: Mapping[str, str]) -> float:
    """`layers` are pip's options by long name, the strongest first."""
    names = ("timeout", "default-timeout")
    return seconds(*(layer.get(name) for layer in layers for name in names), default=15)


def of_uv(environ: Mapping[str, str]) -> float:
    names = ("UV_HTTP_TIMEOUT", "UV_REQUEST_TIMEOUT", "HTTP_TIMEOUT")
    return seconds(*map(environ.get, names), default=30)


def behind_gate(patience: float) -> str:
    """For the installer, which waits for the gate's look-ups as well as for its own request."""
    return str(math.ceil(patience + 4 * max(patience, 30)))


def variables(patience: float) -> dict[str, str]:
    names = ("PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT")
    names_of_others = ("POETRY_REQUESTS_TIMEOUT", "PDM_REQUEST_TIMEOUT")
    return dict.fromkeys((*names, *names_of_others), behind_gate(patience))
