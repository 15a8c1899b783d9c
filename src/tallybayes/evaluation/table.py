"""The old name of `Dataset`, until the report has moved to the new one."""

from tallybayes.evaluation.dataset import Dataset

Table = Dataset
