"""TOML files, checked against a declared layout."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


class Table(BaseModel):
    """A TOML table that takes no unknown key and converts no type."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML file. A ValueError names the file and the keys at fault."""
        try:
            return cls.checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Make the table from a dict. A ValueError names the keys at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            raise ValueError("; ".join(faults)) from None
