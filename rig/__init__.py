"""What a protocol script imports: `from rig import Rig, protocol, units as u`.

The names load on first use, so that a command which needs none of them starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rig.scripting.api import Rig, protocol

    units: Any

__all__ = ["Rig", "protocol", "units"]


def __getattr__(name: str) -> Any:
    if name == "units":
        return importlib.import_module("acquisition.units").get_registry()
    if name in __all__:
        return getattr(importlib.import_module("rig.scripting.api"), name)
    raise AttributeError(f"module 'rig' has no attribute {name!r}")
