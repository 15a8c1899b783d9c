"""Cleaning a cell's text in SQL: spaces, markers of an empty cell, and unusual characters."""

from collections.abc import Iterable, Mapping

from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.nodes import (
    Node,
    above,
    bracketed,
    call,
    case,
    integer,
    is_in,
    minus,
    null,
    plus,
    string,
    substring,
    times,
)

DIGITS = "0123456789"
# A space, a tab, line ends, a no-break space and a full-width space.
_SPACES = " \t\r\n\u00a0\u3000"
_BEYOND_PRINTABLE_ASCII = "*[^ -~]*"
# Fills out replacements of different lengths. Those are in lower case, so never end in it.
_PADDING = "X"


def trimmed(engine: Engine, text: Node) -> Node:
    return call("TRIM", text, engine.text(_SPACES))


def unless_marker(engine: Engine, text: Node, markers: Iterable[str]) -> Node:
    """The text, or NULL if it is one of the markers once trimmed."""
    is_marker = is_in(trimmed(engine, text), map(engine.text, markers))
    return case([(is_marker, null())], text)


def translated(engine: Engine, text: Node, replacements: Mapping[str, str]) -> Node:
    """The text with each character replaced as listed. Printable ASCII is passed straight on."""
    width = max(map(len, replacements.values()))
    sources = engine.text("".join(replacements))
    targets = engine.text("".join(new.ljust(width, _PADDING) for new in replacements.values()))

    def replacement(character: Node) -> Node:
        place = engine.position(sources, character)
        start = plus(times(bracketed(minus(place, integer(1))), integer(width)), integer(1))
        target = substring(targets, start, width)
        if min(map(len, replacements.values())) < width:
            target = call("RTRIM", target, string(_PADDING))
        return case([(above(place, integer(0)), target)], character)

    is_unusual = engine.matches(text, _BEYOND_PRINTABLE_ASCII)
    return case([(is_unusual, engine.map_characters(text, replacement))], text)
