"""Choosing the language, for Python users and for one run of the command line."""

from collections.abc import Iterator
from contextlib import contextmanager

from tallybayes.errors import TallyError
from tallybayes.locale import choose_language, language_code, languages


def set_language(language: str | None) -> None:
    """Choose the language of notes, errors, tables, charts and reports.

    Parameters
    ----------
    language : str or None
        "en" for English or "zh" for Chinese. A locale's name, such as "zh_CN", will do too.
        None returns to the default: the variable `TALLYBAYES_LANG`, or else the system's locale.

    Raises
    ------
    TallyError
        If tallybayes has not been translated into that language.

    Examples
    --------
    >>> from tallybayes import set_language
    >>> set_language("zh")
    >>> set_language(None)
    """
    choose_language(None if language is None else known_language(language))


def known_language(name: object) -> str:
    """The code of a language that a user has named."""
    code = language_code(str(name))
    if code not in languages():
        raise TallyError(
            "no-such-language",
            "there is no language {name:q}.\nUse one of {known:list}.",
            name=name,
            known=languages(),
        )
    return code


@contextmanager
def using_language(code: str | None) -> Iterator[None]:
    """Speak one of `languages()` within this block, or with None the default."""
    before = choose_language(code)
    try:
        yield
    finally:
        choose_language(before)
