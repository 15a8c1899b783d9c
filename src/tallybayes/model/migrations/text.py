"""Terms for text in a version 1 file."""

from typing import Any

# What version 1 held in its code, and version 2 holds in the file.
_SMOOTHING = (0.15, 4.0)
_OPENING = (60, 10.0)


def terms_from_version_1(term: dict[str, Any]) -> list[dict[str, Any]]:
    """A version 1 term as version 2 terms. Those that read no text are unchanged."""
    if term["term"] == "bag":
        return [term | {"tokenizer": {"normalise": False}}]
    if term["term"] != "phrases":
        return [term]
    families = [_family(reading) for reading in term.pop("readings")]
    changes = {
        "term": "ngrams",
        "families": families,
        "opening": _OPENING,
        "tokenizer": {"punctuation": True, "normalise": False},
        "drops_unknown": False,
    }
    return [term | changes]


def _family(reading: dict[str, Any]) -> dict[str, Any]:
    family, weights = reading.pop("way"), (reading.pop("sharp"), reading.pop("smooth"))
    return reading | {"family": family, "smoothing": _SMOOTHING, "weights": weights}
