"""What a column's name says about it."""

import re
from functools import lru_cache

# The words of ticket_id, TicketID and ticketId are "ticket" and "id".
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_IDENTIFIER_ENDINGS = {"id", "uid", "uuid", "guid", "rid", "no", "nr", "idx", "#"}
# These are also parts of real quantities' names, such as "price index", so they must stand alone.
_IDENTIFIER_NAMES = re.compile(
    r"index|unnamed|serial(number)?|(row|record|case|line|obs)(s?|num|number|index|names?)"
    r"|(row|record|case|user|customer|client|patient|order|ticket|item|sample|passenger)id"
)
_CHINESE_IDENTIFIERS = ("编号", "序号", "学号", "工号", "单号", "行号", "账号", "流水号", "索引")
_SUBJECTS = re.compile(
    r"(customer|client|user|member|account|patient|subject|participant|person|student|employee)"
    r"(name|code|key|number|num|ref)?|客户|用户|会员|患者|病人|姓名"
)
_QUANTITIES = {
    *("year", "yr", "month", "week", "day", "hour", "minute", "second", "age", "duration"),
    *("price", "cost", "amount", "income", "salary", "balance", "revenue", "sale", "total"),
    *("score", "size", "area", "weight", "height", "length", "distance", "temperature", "dose"),
}
_CHINESE_QUANTITIES = ("年", "月", "天数", "时长", "价", "额", "收入", "分数", "面积", "度", "量")


@lru_cache(maxsize=4096)
def names_an_identifier(name: str) -> bool:
    """True for names such as id, ticket_id, PassengerId, "Unnamed: 0" and 编号.

    >>> [names_an_identifier(name) for name in ("ticketID", "Row No.", "paid", "price_index")]
    [True, True, False, False]
    """
    if name.strip().endswith(_CHINESE_IDENTIFIERS) or not name.strip():
        return True
    words = _words(name)
    if not words:
        return False
    is_marked = words[0] == "id" or (words[-1] in _IDENTIFIER_ENDINGS and not name[-1].isdigit())
    return is_marked or bool(_IDENTIFIER_NAMES.fullmatch("".join(words)))


def names_a_subject(name: str) -> bool:
    """True for an identifier's name, and for names such as patient, customer_code and 患者."""
    is_subject = _SUBJECTS.fullmatch("".join(_words(name)) or name.strip())
    return bool(is_subject) or names_an_identifier(name)


def names_a_quantity(name: str) -> bool:
    """True for names of things that are measured, and by which a table may well be sorted."""
    in_english = any(word.removesuffix("s") in _QUANTITIES for word in _words(name))
    return in_english or any(word in name for word in _CHINESE_QUANTITIES)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
