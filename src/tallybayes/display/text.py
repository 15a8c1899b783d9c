"""FORWARD: this is in `tallybayes.display`."""

from tallybayes.display import COLUMN_GAP  # noqa: F401
