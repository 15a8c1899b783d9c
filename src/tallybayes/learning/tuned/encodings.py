"""The inputs of the interaction search: each number's bins, and each category as ordered codes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.splitting import MAX_CATEGORY_CODES, Inputs
from tallybayes.learning.tuned.weights import as_scores
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.estimates import log_ratios
from tallybayes.terms.tuned.interactions import Encoding
from tallybayes.terms.tuned.trees import EMPTY


class SearchInputs(NamedTuple):
    coded: Inputs
    # Where each input's codes come from, and the input of `CodedRows` that it stands for.
    sources: list[Feature | Encoding]
    origins: np.ndarray
    # How strong each is alone, where 1 is the mean.
    strengths: np.ndarray


class _Encoded(NamedTuple):
    # The code of each of the column's slots, and of each training row.
    of_slots: np.ndarray
    of_rows: np.ndarray
    is_category: bool


def search_inputs(rows: TrainingRows, coded: CodedRows, histograms: FoldHistograms) -> SearchInputs:
    origins = coded.usable[coded.usable < len(coded.features)].tolist()
    sources: list[Feature | Encoding] = [coded.features[index] for index in origins]
    codes = [coded.bins[index] for index in origins]
    sizes = [len(coded.features[index].edges) + 1 for index in origins]
    is_category = [False] * len(origins)
    for origin in coded.usable[len(origins) :].tolist():
        place = origin - len(coded.features)
        places = coded.slots[place] - coded.finder.starts[place]
        for encoded in _encode(rows, histograms, place, places):
            sources.append(Encoding(coded.finder.columns[place], encoded.of_slots.tolist()))
            codes.append(encoded.of_rows)
            sizes.append(
                int(max(encoded.of_rows.max(), encoded.of_slots[encoded.of_slots != EMPTY].max()))
                + 1
            )
            is_category.append(encoded.is_category)
            origins.append(origin)

    by_input = np.array(codes, np.uint8)
    inputs = Inputs(
        codes=by_input,
        sizes=np.array(sizes),
        has_empty=by_input.max(1) == EMPTY,
        is_category=np.array(is_category),
        directions=np.append(coded.directions, np.zeros(len(coded.slots), np.int64))[origins],
    )
    significance = np.maximum(histograms.significance.max(0)[origins], 0)
    return SearchInputs(
        inputs, sources, np.array(origins), 3 * significance / (significance.mean() + 1e-9)
    )


def _encode(
    rows: TrainingRows, histograms: FoldHistograms, place: int, places: np.ndarray
) -> Iterator[_Encoded]:
    """A column by its common values; and if it has rare ones, by their evidence and frequency."""
    totals = histograms.totals
    counts = histograms.of_category(histograms.counts, place)
    observations = (counts / rows.units).sum(1)
    evidence = as_scores(log_ratios(counts, totals.shares, totals.pseudo_counts), axis=1)
    # The scores that the column says most about.
    centred = evidence - np.average(evidence, 0, observations)
    telling = np.argsort(
        -np.einsum("s,sk->k", observations, centred**2) * totals.shares[-evidence.shape[1] :],
        kind="stable",
    )

    # Common values are ordered by their evidence, so that one cut can part the good from the bad.
    # That order has seen the held-out rows, which matters little for a value with many rows.
    by_frequency = np.argsort(-observations, kind="stable")[: np.count_nonzero(observations)]
    common = by_frequency[: MAX_CATEGORY_CODES - 1]
    is_frequent = observations[common] >= constants.COMMON_ROWS
    if len(by_frequency) > constants.COMMON_ROWS // 2:
        common = common[is_frequent]
    ranking = np.where(
        observations[common] >= constants.COMMON_ROWS, evidence[common, telling[0]], 0
    )
    has_rare = len(common) < len(by_frequency)
    if len(common):
        codes = np.full(len(counts), EMPTY, np.uint8)
        codes[by_frequency] = len(common)
        codes[-2] = len(common) if has_rare else EMPTY
        codes[common[np.argsort(ranking, kind="stable")]] = np.arange(len(common))
        yield _Encoded(codes, codes.take(places), is_category=True)
    if not has_rare:
        return

    # Here a row would vouch for itself, so it gets the evidence of the other folds.
    by_fold = [
        as_scores(histograms.of_category(table, place), axis=1) for table in histograms.evidence
    ]
    for score in telling[: constants.EVIDENCE_ENCODINGS]:
        edges = _quantiles(evidence[:, score], observations)
        of_rows = [
            np.searchsorted(edges, own[:, score]).astype(np.uint8).take(places[fold])
            for own, fold in zip(by_fold, rows.folds, strict=True)
        ]
        yield _Encoded(np.searchsorted(edges, evidence[:, score]), np.concatenate(of_rows), False)
    codes = np.searchsorted(_quantiles(observations, observations), observations).astype(np.uint8)
    if observations[-1] == 0:
        codes[-1] = EMPTY
    yield _Encoded(codes, codes.take(places), is_category=False)


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Edges that cut weighted values into about equal parts. None lies on a value."""
    distinct, index = np.unique(values[weights > 0].astype(np.float32), return_inverse=True)
    below = np.bincount(index, weights[weights > 0]).cumsum()
    parts = (below[:-1] / below[-1] * MAX_CATEGORY_CODES).astype(int)
    cuts = np.flatnonzero(np.diff(parts, prepend=0))
    return (distinct[cuts].astype(float) + distinct[cuts + 1]) / 2
