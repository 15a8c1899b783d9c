"""The language of everything that a user reads, and its gettext catalogues.

English is written in the source. Each other language is one catalogue in this folder.
"""

import gettext
import locale
import os
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
ENGLISH = "en"
# In the order in which they count. All but the first are the system's own.
_VARIABLES = ("TALLYBAYES_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")

_chosen: str | None = None


@cache
def languages() -> list[str]:
    """English, and every language that has a catalogue."""
    return [ENGLISH, *sorted(path.stem for path in FOLDER.glob("*.mo"))]


def language_code(name: str) -> str:
    """The language in a locale's name: "zh" for zh_CN.UTF-8, zh-Hans or Windows' "Chinese"."""
    first = name.split(":")[0].replace("-", "_").split("_")[0].split(" ")[0].split(".")[0]
    return locale.normalize(first).split("_")[0].lower().replace("chinese", "zh")


def choose_language(code: str | None) -> None:
    """Use one of `languages()` from now on. None returns to the default."""
    global _chosen
    _chosen = code


def current_language() -> str:
    if _chosen:
        return _chosen
    name = next(filter(None, map(os.environ.get, _VARIABLES)), None) or locale.getlocale()[0]
    code = language_code(name or ENGLISH)
    return code if code in languages() else ENGLISH


@cache
def _catalogue(code: str) -> gettext.NullTranslations:
    if code == ENGLISH:
        return gettext.NullTranslations()
    with (FOLDER / f"{code}.mo").open("rb") as file:
        return gettext.GNUTranslations(file)


def catalogue() -> gettext.NullTranslations:
    return _catalogue(current_language())
