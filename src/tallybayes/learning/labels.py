# FORWARD
from tallybayes.data.source import as_numbers  # noqa: F401


def classify(rows, known, target):  # type: ignore[no-untyped-def]
    return rows.with_classes(known, target.fold)
