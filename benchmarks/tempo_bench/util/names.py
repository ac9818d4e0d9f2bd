"""Names for things: hashes that identify content, and readable names for conditions."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def hash_of(content: bytes) -> str:
    """Sixteen hexadecimal digits that identify these bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def digest(value: Any) -> str:
    """The hash of a JSON value, whatever the order of its keys."""
    return hash_of(json.dumps(value, sort_keys=True).encode())


def describe(conditions: Mapping[str, Any]) -> str:
    """Conditions as a name, such as "steps=8, sensors=[-20, 0, 20]", or else "default"."""
    settings = [f"{name}={json.dumps(value)}" for name, value in conditions.items()]
    return ", ".join(settings) or "default"
