"""Naive Bayes for real tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tallybayes.version import __version__ as __version__

if TYPE_CHECKING:
    from tallybayes.assessment import evaluate, make_report
    from tallybayes.errors import TallyError, TallyWarning
    from tallybayes.estimators import NaiveBayes, TunedNaiveBayes, load
    from tallybayes.io.reader import read_table
    from tallybayes.locale.choice import set_language

__all__ = [
    "NaiveBayes",
    "TallyError",
    "TallyWarning",
    "TunedNaiveBayes",
    "evaluate",
    "load",
    "make_report",
    "read_table",
    "set_language",
]

# Imported on first use, so that the command line loads only what a command needs.
_HOMES = {
    "evaluate": "assessment",
    "make_report": "assessment",
    "TallyError": "errors",
    "TallyWarning": "errors",
    "read_table": "io.reader",
    "set_language": "locale.choice",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tallybayes' has no attribute {name!r}")
    return getattr(import_module(f"tallybayes.{_HOMES.get(name, 'estimators')}"), name)


def __dir__() -> list[str]:
    return __all__
