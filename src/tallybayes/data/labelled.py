# FORWARD: use tallybayes.data.source.Rows, with range(classes) or the labels as its `levels`.
from tallybayes.data.source import Rows


class Labelled(Rows):
    def __init__(self, batch, labels, weights, classes):  # type: ignore[no-untyped-def]
        super().__init__(batch, labels, weights, range(classes))
