"""What a fitted model has learned, for `show` and `describe()`."""

from tallybayes.model.description.result import Description, describe

__all__ = ["Description", "describe"]
