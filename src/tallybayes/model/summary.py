"""The summary of a model's training rows, worked out from its sample on first need."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.quantities import QUANTITIES, read_quantity
from tallybayes.model.coverage import sample_coverage
from tallybayes.model.explanation import explain_in_pieces
from tallybayes.model.model import Model, once_per_model
from tallybayes.model.sketch import QuantileSketch
from tallybayes.model.training import SampledRows, Summary, joined_samples

# Evidence that rules a class out has no mean, so it counts as odds of a million to one.
_RULED_OUT = np.log(1e6)
# The most contributions that are held at once to measure the columns.
_MOST_CELLS = 5_000_000


@once_per_model
def training_summary(model: Model) -> Summary:
    """The summary of all the training rows: those in the sample, and those that are gone."""
    summaries = [model.training.summary] if model.training.summary else []
    if samples := joined_samples(model.training.samples):
        summaries.append(_summarised(model, samples))
    return (
        reduce(Summary.merged, summaries) if summaries else Summary(float(model.class_counts.sum()))
    )


def without_rows(model: Model) -> Model:
    """The model as it may leave this process: with a summary in place of its sample."""
    if not model.training.samples:
        return model
    training = replace(model.training, summary=training_summary(model), samples=())
    return replace(model, training=training)


def sketched_values(batch: Batch, name: str) -> np.ndarray:
    """What a column's sketch is made of: its numbers, or the lengths of its texts."""
    column_type = batch.column(name).type
    if column_type in QUANTITIES:
        values = batch.numbers([name])[:, 0].astype(np.float64)
        return read_quantity(values, QUANTITIES[column_type][0])
    return np.array([len(text) or np.nan for text in batch.texts(name)], np.float64)


def without_infinities(evidence: np.ndarray) -> np.ndarray:
    """Evidence that can be averaged: a class that is ruled out is only very unlikely."""
    if (is_finite := np.isfinite(evidence)).all():
        return evidence
    lowest = np.where(is_finite, evidence, np.inf).min(-1, keepdims=True)
    return np.where(is_finite, evidence, np.where(lowest < np.inf, lowest, 0) - _RULED_OUT)


def centred_over_classes(evidence: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """For the classes that have rows, on the last axis: the evidence less its mean over them."""
    finite = without_infinities(evidence if class_counts.all() else evidence[..., class_counts > 0])
    return finite - finite.mean(-1, keepdims=True)


def _summarised(model: Model, samples: Sequence[SampledRows]) -> Summary:
    labels = np.concatenate([sample.labels for sample in samples])
    weights = np.concatenate([sample.weights for sample in samples])
    unit, classes = float(weights.mean()), len(model.classes)
    sketches = {}
    for name in model.schema.used:
        if model.schema.binding.columns[name].type in (*QUANTITIES, "text"):
            values = np.concatenate([sketched_values(sample.batch, name) for sample in samples])
            sketches[name] = QuantileSketch.of(values, labels, weights, classes, unit)
    strengths, probabilities = _strengths_and_probabilities(model, samples)
    filled, ranges = sample_coverage(model, samples)
    return Summary(
        weight=float(weights.sum()),
        # Kish's effective sample size.
        sample_size=float(len(weights) / ((weights / unit) ** 2).mean()),
        filled=filled,
        ranges=ranges,
        sketches=sketches,
        strengths=strengths,
        predictions=[
            QuantileSketch.of(of_class, np.zeros_like(labels), weights, 1, unit)
            for of_class in probabilities.T
        ],
    )


def _strengths_and_probabilities(
    model: Model, samples: Sequence[SampledRows]
) -> tuple[dict[str, float], np.ndarray]:
    """Each column's mean absolute contribution, centred over both classes and rows."""
    probabilities, pieces, piece_weights, names = [], [], [], []
    for sample in samples:
        for rows, explanation in explain_in_pieces(model, sample.batch):
            probabilities.append(explanation.probabilities)
            # With very many columns and classes, an even share of the rows has to do.
            every = -(-explanation.contributions[0].size * sample.batch.rows // _MOST_CELLS) or 1
            pieces.append(
                centred_over_classes(explanation.contributions[::every], model.class_counts)
            )
            weights = sample.weights[rows]
            piece_weights.append(weights[::every] * len(weights) / len(weights[::every]))
            names = explanation.names
    contributions, weights = np.concatenate(pieces), np.concatenate(piece_weights)
    contributions -= np.average(contributions, 0, weights)
    strengths = np.average(np.abs(contributions).mean(2), 0, weights)
    # Rounded, so that the order of the rows leaves no trace in a saved model.
    rounded = (float(f"{strength:.8g}") for strength in np.nan_to_num(strengths).round(12))
    return dict(zip(names, rounded, strict=True)), np.concatenate(probabilities)
