"""Each training row's evidence from straight lines that were fitted to the other folds."""

import numpy as np

from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.density_evidence import FoldDensities
from tallybayes.learning.tuned.weights import as_scores
from tallybayes.terms.tuned.linear import linear_evidence
from tallybayes.terms.tuned.student_t import StudentT
from tallybayes.terms.tuned.trees import EMPTY


class FoldSlopes:
    """The slopes of all the rows, and for each fold those of the other folds."""

    def __init__(self, coded: CodedRows, densities: FoldDensities) -> None:
        self._densities = densities
        self._features = [coded.features[index] for index in densities.features]

    def _tables(self, term: StudentT) -> np.ndarray:
        """Numbers by codes by classes. An empty cell gives no evidence."""
        return linear_evidence(term, self._features, EMPTY + 1)

    def views(self, coded: CodedRows) -> np.ndarray:
        """One view, by scores by rows."""
        evidence = np.zeros((len(coded.rows.labels), coded.rows.classes))
        for term, fold in zip(self._densities.without_fold, coded.rows.folds, strict=True):
            for table, index in zip(self._tables(term), self._densities.features, strict=True):
                evidence[fold] += table.take(coded.bins[index, fold], 0)
        return np.ascontiguousarray(as_scores(evidence.T)[None], np.float32)

    def tables(self, weight: float) -> dict[int, np.ndarray]:
        """For each feature, codes by classes of evidence."""
        return dict(
            zip(self._densities.features, weight * self._tables(self._densities.term), strict=True)
        )
