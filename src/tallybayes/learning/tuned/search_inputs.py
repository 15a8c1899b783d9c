"""The inputs of the interaction search: each number's bins, and each category as ordered codes."""

from typing import NamedTuple

import numpy as np

from tallybayes.data.hashing import are_distinct
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.histogram_evidence import FoldHistograms
from tallybayes.learning.tuned.splitting import Inputs
from tallybayes.learning.tuned.weights import as_scores
from tallybayes.terms.tuned.bins import Feature
from tallybayes.terms.tuned.interactions import Encoding
from tallybayes.terms.tuned.trees import EMPTY

# A column's last two slots are for any other value, and for empty cells.
_OTHER_SLOT, _EMPTY_SLOT = -2, -1


def booster_count(rows: TrainingRows) -> int:
    """The first so many folds are each held out by a booster."""
    wanted = constants.BOOSTERS * (2 if len(rows.labels) <= constants.SMALL_TABLE else 1)
    return min(wanted, len(rows.folds))


class SearchInputs(NamedTuple):
    coded: Inputs
    # Where each input's codes come from, and the input of `CodedRows` that it stands for.
    sources: list[Feature | Encoding]
    origins: np.ndarray
    # How strong each is alone, as a number of splits that it is credited with from the start.
    strengths: np.ndarray


class _Encoded(NamedTuple):
    # The code of each of the column's slots, and of each training row.
    of_slots: np.ndarray
    of_rows: np.ndarray
    is_category: bool


def search_inputs(coded: CodedRows, histograms: FoldHistograms) -> SearchInputs | None:
    """The strongest of the usable inputs. Monotone categories are left to their histograms."""
    rows = coded.rows
    usable = histograms.usable[[coded.columns[i] not in coded.ladders for i in histograms.usable]]
    if not len(usable):
        return None
    significance = np.maximum(histograms.significance.max(0), 0)
    strongest_first = usable[np.argsort(-significance[usable], kind="stable")]
    searched = np.sort(strongest_first[: constants.SEARCHED_INPUTS])
    origins = searched[searched < len(coded.features)].tolist()
    sources: list[Feature | Encoding] = [coded.features[index] for index in origins]
    codes = [coded.bins[index] for index in origins]
    sizes = [len(coded.features[index].edges) + 1 for index in origins]
    is_category = [False] * len(origins)
    for origin in searched[len(origins) :].tolist():
        place = origin - len(coded.features)
        for encoded in _encode(rows, histograms, place, coded.slots[place]):
            sources.append(Encoding(coded.finder.columns[place], encoded.of_slots.tolist()))
            codes.append(encoded.of_rows)
            known_codes = encoded.of_slots[encoded.of_slots != EMPTY]
            sizes.append(int(max(encoded.of_rows.max(), known_codes.max())) + 1)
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
    significance = significance[origins]
    return SearchInputs(
        inputs,
        sources,
        np.array(origins),
        constants.HEAD_START * significance / (significance.mean() + 1e-9),
    )


def _encode(
    rows: TrainingRows, histograms: FoldHistograms, place: int, slots: np.ndarray
) -> list[_Encoded]:
    """A column by its common values; and if it has rare ones, by their evidence and frequency too.

    `slots` is each row's slot within the column.
    """
    counts = histograms.of_category(histograms.counts, place)
    # Counted without the weights, which differ by class and so would give a row's label away.
    observations = np.bincount(slots, minlength=len(counts)) * (rows.effective_size / len(slots))
    evidence, score = as_scores(histograms.totals.evidence(counts), axis=1), 0
    if evidence.shape[1] > 1:
        # With many classes, the values are ordered for the one that the column says most about.
        deviations = evidence - observations @ evidence / observations.sum()
        score = int(np.argmax(observations @ deviations**2 * histograms.totals.shares))

    def evidence_from(some: np.ndarray) -> np.ndarray:
        totals = histograms.totals.with_counts(np.einsum("vk->k", some))
        return as_scores(totals.evidence(some), axis=1)[:, score]

    # The boosters stop by their held-out rows, so no code may have seen those rows' labels.
    by_fold, held = histograms.of_category(histograms.fold_counts, place), booster_count(rows)
    # Only if the boosters hold out every fold, in a tiny table, are all the folds read.
    unheld = by_fold[held % len(by_fold) :].sum(0)
    are_few = np.count_nonzero(observations) <= constants.FEW_VALUES
    order_by = evidence[:, score] if are_few else evidence_from(unheld)
    codes, has_rare = _codes_of_common_values(slots, observations, order_by)
    by_value = _Encoded(codes, codes.take(slots), is_category=True)
    if not has_rare:
        return [by_value]

    # Nor may a rare value's evidence have seen the row's own label, so its fold is left out too.
    edges, of_rows = _quantiles(evidence[:, score], observations), []
    for number, fold in enumerate(rows.folds):
        own = order_by if number < held else evidence_from(np.maximum(unheld - by_fold[number], 0))
        of_rows.append(np.searchsorted(edges, own).astype(np.uint8).take(slots[fold]))
    by_evidence = _Encoded(
        np.searchsorted(edges, evidence[:, score]), np.concatenate(of_rows), is_category=False
    )

    codes = np.searchsorted(_quantiles(observations, observations), observations).astype(np.uint8)
    if not observations[_EMPTY_SLOT]:
        codes[_EMPTY_SLOT] = EMPTY
    by_frequency = _Encoded(codes, codes.take(slots), is_category=False)
    return [by_value, by_evidence, by_frequency]


def _codes_of_common_values(
    slots: np.ndarray, observations: np.ndarray, evidence: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A code for each common value, and one for all the rare ones; and whether there are any.

    The codes follow the evidence, so that one cut can part the good values from the bad.
    """
    # Equally frequent values stand in the order of their first rows, which no name affects.
    first_rows = np.zeros(len(observations), np.int64)
    if not are_distinct(observations[observations > 0]):
        first_rows[slots[::-1]] = np.arange(len(slots))[::-1]
    seen = np.lexsort((first_rows, -observations))[: np.count_nonzero(observations)]
    has_many_rows = observations >= constants.FEW_ROWS
    common = seen
    if len(seen) > constants.FEW_VALUES:
        common = seen[has_many_rows[seen]][: constants.MANY_VALUES - 1]
    has_rare = len(common) < len(seen)
    codes = np.full(len(observations), EMPTY, np.uint8)
    if has_rare:
        codes[seen] = codes[_OTHER_SLOT] = len(common)
    order = np.argsort((evidence * has_many_rows)[common], kind="stable")
    codes[common[order]] = np.arange(len(common))
    return codes, has_rare


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Edges that cut weighted values into about equal parts. None lies on a value."""
    distinct, index = np.unique(values[weights > 0].astype(np.float32), return_inverse=True)
    below = np.bincount(index, weights[weights > 0]).cumsum()
    parts = (below[:-1] / below[-1] * constants.MANY_VALUES).astype(int)
    cuts = np.flatnonzero(np.diff(parts, prepend=0))
    return (distinct[cuts].astype(float) + distinct[cuts + 1]) / 2
