"""Older model files, as plain JSON values, rewritten in the current format.

The result is decoded and checked like any other file, so a migration may assume a sound file: a
damaged one raises `LookupError`, `TypeError` or `ValueError`.
"""

import math
from typing import Any

import msgspec
import numpy as np

from tallybayes.kernels.tallies import require
from tallybayes.model.arrays import decode_array
from tallybayes.terms.tuned.bins import Feature, padded_edges
from tallybayes.terms.tuned.correction_tables import CategoryAxis, CorrectionTables, NumberAxis
from tallybayes.terms.tuned.histograms import ClassTotals, NumberHistograms, View
from tallybayes.terms.tuned.student_t import Shrinkage, StudentT

_SCHEMA_FIELDS = ("columns", "target", "named", "kinds", "left_out", "header", "weight")
# What version 1 held in its code, and later versions hold in the file.
_SMOOTHING = (0.15, 4.0)
_OPENING = (60, 10.0)
_FREEDOM = 5.0
_SHRINKAGE = Shrinkage(centre_rows=0.01, pooled_rows=0.4, diagonal_rows=0.3, least_variance=1e-4)
_MOST_AXES, _MOST_CELLS, _MOST_NUMBERS = 6, 4096, 1 << 25

# A table's axes, and its evidence and counts.
_Table = tuple[list[NumberAxis | CategoryAxis], np.ndarray, np.ndarray]


def migrated(file: dict[str, Any]) -> dict[str, Any]:
    """A file of version 1 or 2 as version 3."""
    model = file["model"]
    if file["version"] == 1:
        model["schema"] = {name: model.pop(name) for name in _SCHEMA_FIELDS if name in model}
        model["terms"] = [new for old in model["terms"] for new in _terms_from_version_1(old)]
        # Nothing is known of the training rows but their weight. Displays have only the tallies.
        model["training"] = {"profile": {"weight": decode_array(model["class_counts"]).sum()}}
    elif "summary" in (training := model.get("training", {})):
        # Version 2's summary is a profile that lacks only the `joint` evidence.
        training["profile"] = training.pop("summary")
    model["release"] = ""
    return file | {"version": 3}


def _terms_from_version_1(term: dict[str, Any]) -> list[dict[str, Any]]:
    if term["term"] == "serials":
        # It gave no evidence, and only watched for row numbers.
        return []
    if term["term"] == "blend":
        return _blend_terms(term)
    if term["term"] == "bag":
        return [term | {"tokenizer": {"normalise": False}}]
    if term["term"] != "phrases":
        return [term]
    families = term.pop("readings")
    for family in families:
        weights = family.pop("sharp"), family.pop("smooth")
        family.update(family=family.pop("way"), smoothing=_SMOOTHING, weights=weights)
    term.update(term="ngrams", families=families, opening=_OPENING, drops_unknown=False)
    return [term | {"tokenizer": {"punctuation": True, "normalise": False}}]


def _blend_terms(term: dict[str, Any]) -> list[Any]:
    """Version 1 held a tuned model's numbers, dates and categories in this one term."""
    grid, weights = term["grid"], term["weights"]
    features = [
        msgspec.convert({"quantity": old.pop("reading"), **old}, Feature)
        for old in grid["features"]
    ]
    categories, class_counts = grid["categories"], decode_array(grid["rows"])
    ones = np.ones(len(class_counts))
    totals = ClassTotals(class_counts, units=grid["unit"] * ones, pseudo_counts=ones)
    totals.pseudo_counts = len(class_counts) * totals.shares
    # One list held the weights of the features, of the categories, and of the smoothed features.
    ends = [len(features), len(features) + len(categories["columns"])]
    of_features, of_categories, of_smoothed = (
        part.tolist() for part in np.split(np.array(weights["tables"], float), ends)
    )

    terms: list[Any] = []
    counts = decode_array(grid["counts"])
    if features:
        views = [View(0.0, of_features), View(grid["width"], of_smoothed)]
        columns = list(dict.fromkeys(feature.column for feature in features))
        terms.append(
            NumberHistograms(columns, features, counts, totals, views, [0] * len(features))
        )
    if categories["columns"]:
        terms.append(
            {
                "term": "category_histograms",
                "columns": categories["columns"],
                "values": categories,
                "totals": totals,
                "weights": of_categories,
            }
        )

    tables: list[_Table] = []
    if term["joint"]:
        densities = _densities(term["joint"], features, totals, weights)
        if term["joint"]["binned"]:
            tables += _slope_tables(densities, term["joint"], features, counts, weights["slopes"])
        elif densities.pooled_weight or densities.own_weight:
            terms.append(densities)
    columns = [feature.column for feature in features] + categories["columns"]
    values = _crossed_values(term["crossings"], columns)
    sizes = [math.prod(map(_groups_of, crossing["sides"])) for crossing in term["crossings"]]
    is_small = max(sizes, default=0) <= _MOST_CELLS and sum(sizes) * len(ones) <= _MOST_NUMBERS
    require(is_small, "its interactions are too large")
    tables += [_crossing_table(crossing, columns, values) for crossing in term["crossings"]]
    return [*terms, _correction_tables(tables, features, values)] if tables else terms


def _densities(
    joint: dict[str, Any], features: list[Feature], totals: ClassTotals, weights: dict[str, Any]
) -> StudentT:
    """Its types are checked at once, since `_slope_tables` hands its numbers to a kernel."""
    scales = joint["scales"]
    numbers = [msgspec.structs.asdict(features[scale["feature"]]) | scale for scale in scales]
    fields = {
        "columns": list(dict.fromkeys(number["column"] for number in numbers)),
        "numbers": numbers,
        "partners": [scale["partner"] for scale in scales],
        "pulls": [scale["pull"] for scale in scales],
        "freedom": _FREEDOM,
        "refinement": 0.0,
        "shrinkage": _SHRINKAGE,
        "units": totals.units,
        "products": decode_array(joint["products"]),
        "pooled_weight": weights["shared_bell"],
        "own_weight": weights["own_bell"],
    }
    return msgspec.convert(fields, StudentT)


def _slope_tables(
    densities: StudentT,
    joint: dict[str, Any],
    features: list[Feature],
    counts: np.ndarray,
    weight: float,
) -> list[_Table]:
    """A strictly naive model had linear discriminant analysis in place of the densities.

    Number j adds slope[j, k] (z[j] - mean[k, j] / 2) to class k, where slope = C^-1 mean' for the
    pooled covariance C. It is read as the middle of its bin, so its part is a look-up table.
    """
    densities = msgspec.structs.replace(densities, pooled_weight=1.0)
    densities.check(counts.shape[2])
    indexes = [scale["feature"] for scale in joint["scales"]]
    own = [features[index] for index in indexes]
    lows, highs = np.array([(feature.low, feature.high) for feature in own]).T[:, :, None]
    tops = padded_edges(own, counts.shape[1]).clip(lows, highs)
    z = densities.standardise(tops / 2 + np.hstack([lows, tops[:, :-1]]) / 2)
    whiten, means = densities.densities[0].whiten[0], densities.densities[0].means
    slopes = np.einsum("ij,ik->jk", whiten, np.einsum("ij,kj->ik", whiten, means))
    lines = slopes[:, None] * (z[:, :, None] - means.T[:, None] / 2)
    # The last bin is for empty cells.
    lines[:, -1] = 0
    tables: list[_Table] = []
    for index, line in zip(indexes, lines, strict=True):
        bins = [*range(len(features[index].edges) + 1), -1]
        tables.append(
            ([NumberAxis(index, features[index].edges)], weight * line[bins], counts[index, bins])
        )
    return tables


def _groups_of(side: dict[str, Any]) -> int:
    """A crossing's side had a group for each range or level, and perhaps for other and empty."""
    if levels := side.get("levels"):
        return len(levels) + side.get("other", False) + side.get("empty", False)
    return len(side.get("edges", [])) + 1 + side.get("empty", False)


def _crossed_values(crossings: list[Any], columns: list[str]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for side in (side for crossing in crossings for side in crossing["sides"]):
        if side.get("levels"):
            values.setdefault(columns[side["axis"]], []).extend(side["levels"])
    return {name: list(dict.fromkeys(known)) for name, known in values.items()}


def _crossing_table(
    crossing: dict[str, Any], columns: list[str], values: dict[str, list[Any]]
) -> _Table:
    """A value that was in no group got no evidence, so it gets a cell of zeros."""
    require(0 < len(crossing["sides"]) <= _MOST_AXES, "an interaction has too many columns")
    axes: list[NumberAxis | CategoryAxis] = []
    cells_of_groups = []
    for side in crossing["sides"]:
        has_empty = side.get("empty", False)
        if levels := side.get("levels"):
            name, other = columns[side["axis"]], len(levels)
            cell_of = {level: cell for cell, level in enumerate(levels)}
            empty = other + (side.get("other", False) or has_empty)
            of_values = [cell_of.get(value, other) for value in values[name]]
            axes.append(CategoryAxis(name, [*of_values, other, empty]))
        else:
            axes.append(NumberAxis(side["axis"], side.get("edges", [])))
        empty_cells = [axes[-1].size - 1] if has_empty else []
        cells_of_groups.append([*range(_groups_of(side) - has_empty), *empty_cells])

    filled = np.unravel_index(np.array(crossing["cells"], int), list(map(len, cells_of_groups)))
    cells = tuple(np.take(own, groups) for own, groups in zip(cells_of_groups, filled, strict=True))
    old_evidence, old_counts = decode_array(crossing["evidence"]), decode_array(crossing["counts"])
    evidence, counts = np.zeros((2, *(axis.size for axis in axes), old_evidence.shape[1]))
    evidence[cells], counts[cells] = old_evidence, old_counts
    return axes, evidence, counts


def _correction_tables(
    tables: list[_Table], features: list[Feature], values: dict[str, list[Any]]
) -> CorrectionTables:
    """With only the features that the tables read."""
    number_axes = [axis for axes, _, _ in tables for axis in axes if isinstance(axis, NumberAxis)]
    used = sorted({axis.feature for axis in number_axes})
    for axis in number_axes:
        axis.feature = used.index(axis.feature)
    features = [features[index] for index in used]
    all_axes, evidence, counts = zip(*tables, strict=True)
    return CorrectionTables(
        columns=[*dict.fromkeys(feature.column for feature in features), *values],
        features=features,
        values=values,
        evidence=np.concatenate([own.reshape(-1, own.shape[-1]) for own in evidence]),
        counts=np.concatenate([own.reshape(-1, own.shape[-1]) for own in counts]),
        tables=list(all_axes),
    )
