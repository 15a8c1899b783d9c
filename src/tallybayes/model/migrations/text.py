"""Terms for text in a version 1 file."""

from typing import Any


def terms_from_version_1(term: dict[str, Any]) -> list[dict[str, Any]]:
    """A version 1 term as version 2 terms. Those that read no text are unchanged."""
    if term["term"] == "bag":
        return [term | {"tokenizer": {"normalise": False}}]
    return [term]
