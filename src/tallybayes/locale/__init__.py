"""The language of everything that a user reads, and its gettext catalogues.

English is written in the source. Each other language is one catalogue in this folder: a `.po`
file that a translator edits, and the `.mo` file that is compiled from it.
"""

import gettext
import locale
import os
import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
ENGLISH = "en"
LANGUAGE_VARIABLE = "TALLYBAYES_LANG"
# The first of these that is set names the language. The system's own are in gettext's order.
_VARIABLES = (LANGUAGE_VARIABLE, "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")

_chosen: str | None = None


@cache
def languages() -> list[str]:
    """English, and every language that has a catalogue."""
    return [ENGLISH, *sorted(path.stem for path in FOLDER.glob("*.mo"))]


@cache
def language_code(name: str) -> str:
    """The language in a locale's name.

    >>> [language_code(name) for name in ("zh_CN.UTF-8", "zh-Hans", "Chinese (Simplified)_China")]
    ['zh', 'zh', 'zh']
    """
    first_word = re.split(r"[-_.:@ ]", name.strip().lower())[0]
    # Windows spells a language out. Python knows the codes of those names, but for this one.
    if first_word == "chinese":
        return "zh"
    return locale.normalize(first_word).split("_")[0]


def choose_language(code: str | None) -> str | None:
    """Use one of `languages()` from now on, or with None the default. Returns the last choice."""
    global _chosen
    before, _chosen = _chosen, code
    return before


def current_language() -> str:
    """The chosen language, or else the first of the system's that has a catalogue."""
    if _chosen:
        return _chosen
    names = next(filter(None, map(os.environ.get, _VARIABLES)), None) or _system_locale()
    # LANGUAGE lists preferences, such as fr:zh:en.
    return next(
        (code for code in map(language_code, names.split(":")) if code in languages()), ENGLISH
    )


def _system_locale() -> str:
    try:
        return locale.getlocale()[0] or ENGLISH
    except ValueError:  # a name that Python cannot read
        return ENGLISH


def catalogue() -> gettext.NullTranslations:
    """The translations into the current language."""
    return _read_catalogue(current_language())


@cache
def _read_catalogue(code: str) -> gettext.NullTranslations:
    if code == ENGLISH:
        return gettext.NullTranslations()
    with (FOLDER / f"{code}.mo").open("rb") as file:
        return gettext.GNUTranslations(file)
