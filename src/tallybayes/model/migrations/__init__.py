"""Older model files, as plain JSON values, rewritten in the current format.

Nothing here builds a term. The result is decoded and checked like any other file, so a migration
may assume a sound file: a damaged one raises `LookupError`, `TypeError` or `ValueError`.
"""

from typing import Any

from tallybayes.model.arrays import decode_array
from tallybayes.model.migrations import text, tuned

_SCHEMA_FIELDS = ("columns", "target", "named", "kinds", "left_out", "header", "weight")


def migrated(file: dict[str, Any]) -> dict[str, Any]:
    """A file of version 1 or 2 as version 3."""
    return _from_version_2(_from_version_1(file) if file["version"] == 1 else file)


def _from_version_2(file: dict[str, Any]) -> dict[str, Any]:
    return file | {"version": 3}


def _from_version_1(file: dict[str, Any]) -> dict[str, Any]:
    """A version 1 file as version 2."""
    model = file["model"]
    model["schema"] = {name: model.pop(name) for name in _SCHEMA_FIELDS if name in model}
    model["terms"] = [new for old in model["terms"] for new in _terms_from_version_1(old)]
    # Nothing is known of the training rows but their weight. Displays fall back on the tallies.
    model["training"] = {"summary": {"weight": float(decode_array(model["class_counts"]).sum())}}
    return file | {"version": 2}


def _terms_from_version_1(term: dict[str, Any]) -> list[dict[str, Any]]:
    if term["term"] == "serials":
        # It gave no evidence, and only watched for row numbers.
        return []
    return (tuned if term["term"] == "blend" else text).terms_from_version_1(term)
