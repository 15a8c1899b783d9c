"""The text learner, on the training rows."""

import dataclasses
from typing import Any

import numpy as np

from tallybayes.data.labelled import Labelled
from tallybayes.learning.tuned.copies import Observations
from tallybayes.learning.tuned.text import add_texts
from tallybayes.learning.tuned.weights import Fit


def learn_texts(table: Any, rows: Any, fit: Any, settings: Any, runner: Any) -> Any:
    fit = fit or Fit(rows.labels, rows.observations, 1)
    table = dataclasses.replace(
        table, sample=Labelled(rows.batch, rows.labels, rows.weights, rows.classes)
    )
    seen = Observations(np.arange(len(rows.labels)), np.ones(len(rows.labels)), rows.weights)
    drafts = add_texts(table, seen, fit, table.source, runner, 0.0)
    return drafts.weighted(fit), drafts.notes()
