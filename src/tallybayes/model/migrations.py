"""Older model files, as plain JSON values, rewritten in the current format."""

from typing import Any

_SCHEMA_FIELDS = ("columns", "target", "named", "kinds", "left_out", "header", "weight")


def from_version_1(file: dict[str, Any]) -> dict[str, Any]:
    model = file["model"]
    model["schema"] = {name: model.pop(name) for name in _SCHEMA_FIELDS if name in model}
    return file | {"version": 2}
