"""FORWARD: these are in `tallybayes.errors`."""

from tallybayes.errors import (  # noqa: F401
    NOUNS,
    Option,
    Plural,
    joined,
    listed,
    naming_flags,
    quoted,
    tr,
    translatable,
)
