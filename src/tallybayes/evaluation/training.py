"""The models to evaluate, and their training for each split of a partition."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import numpy as np
from msgspec import structs

from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.source import Rows, Source
from tallybayes.errors import TallyError
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.splits import Partition, Splitting
from tallybayes.learning.classic import Learned, classic_model, classic_notes, classic_terms
from tallybayes.learning.learners import learn
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally
from tallybayes.locale.wording import tr, translatable
from tallybayes.model.settings import Classic, Settings, Tuned
from tallybayes.terms.base import Term

# Splits train side by side between these numbers of cells. On fewer, threads only wait for each
# other; on more, two models in training would take too much memory.
_FEWEST_CELLS, _MOST_CELLS = 30_000, 1_500_000
# A smaller training set is drawn by a shuffle of its own, which says nothing of the folds.
_THINNING_SALT = -1


@dataclass(frozen=True)
class Candidate:
    """A model to train on every split. Two are equal if they train alike, whatever their names."""

    # In English; `tr` words it for display.
    name: str = field(compare=False)
    settings: Settings
    # True to read every column as categories, whatever it holds.
    as_categories: bool = False
    # One word, for the name of its column of predictions.
    key: str = field(default="", compare=False)
    # The share of a split's training rows that it learns from.
    training_share: float = 1.0

    @classmethod
    def of(cls, settings: Settings) -> "Candidate":
        is_classic = isinstance(settings, Classic)
        return cls(translatable("classic") if is_classic else translatable("tuned"), settings)

    def source(self, dataset: Dataset, splitting: Splitting) -> Source:
        """The table with the columns that this model learns from.

        Identifiers are judged once, on the whole table, as `train` judges them. A split's own
        verdict could differ, and then the model measured would not be the model saved.
        """
        source = dataset.source
        # A column that is given a kind is never an identifier.
        columns = source.columns if self.as_categories else dataset.survey.columns
        if splitting.time and (time := dataset.column(splitting.time)).name not in source.kinds:
            columns = [column for column in columns if column.name != time.name]
        if not columns:
            raise TallyError(
                "no-column-left",
                "there is no column to learn from besides {target:q}, identifiers and what splits "
                "the rows.\nGive a column a kind to keep it.",
                target=source.target.name,
            )
        # An empty kind chooses nothing, but spares the column from being judged again.
        kinds = {column.name: source.kinds.get(column.name, "") for column in columns}
        if self.as_categories and columns[0].type != "counts":
            fold = source.target.fold
            columns = [structs.replace(column, type="category", fold=fold) for column in columns]
            kinds = dict.fromkeys(kinds, "categorical")
        return replace(source, columns=columns, kinds=kinds)


def comparison(settings: Settings) -> list[Candidate]:
    """The four steps from counting values to the tuned model. Each learner gets its settings."""
    classic = settings if isinstance(settings, Classic) else Classic()
    tuned = settings if isinstance(settings, Tuned) else Tuned()
    laplace = Classic(prior=classic.prior, unseen="count")
    unsmoothed = structs.replace(laplace, alpha=0.0)
    return [
        Candidate(translatable("categories, maximum likelihood"), unsmoothed, True, "unsmoothed"),
        Candidate(translatable("categories, Laplace smoothing"), laplace, True, "laplace"),
        Candidate(translatable("numbers as Gaussians"), classic, key="gaussian"),
        Candidate(translatable("tuned"), tuned, key="tuned"),
    ]


def train_splits(
    candidate: Candidate, source: Source, partition: Partition, runner: Runner
) -> list[Learned]:
    """A model for each tested fold, in order."""
    settings, tested = candidate.settings, partition.tested
    if isinstance(settings, Classic) and candidate.training_share == 1 and len(tested) > 1:
        return _merged_from_folds(source, settings, partition, runner)

    def train(fold: int, runner: Runner) -> Learned:
        rows = _training_rows(source, partition, fold, candidate.training_share)
        return learn(rows, settings, runner)

    cells = source.rows * len(source.columns)
    if source.is_held and cells <= _MOST_CELLS and len(tested) > 1:
        side_by_side = Runner(runner.jobs if cells > _FEWEST_CELLS else 1, runner.progress)
        models = side_by_side.map(lambda fold: (source.rows, train(fold, Runner(1))), tested)
        return list(
            side_by_side.reported(models, translatable("Training"), len(tested) * source.rows)
        )
    return [train(fold, _numbered(runner, tested.index(fold), len(tested))) for fold in tested]


def _training_rows(source: Source, partition: Partition, tested: int, share: float) -> Source:
    """The rows that train the model for a fold, or a random share of them."""

    def trains(rows: Rows) -> np.ndarray:
        return partition.trains(tested, partition.folds(rows))

    training = source.where(trains, partition.shares[partition.training_folds(tested)].sum())
    if share == 1:
        return training
    cut = share
    if source.is_held:
        # An exact share, since chance could leave a small table with no row at all.
        ids = np.concatenate([part.read().ids for part in training.parts])
        cut = float(np.quantile(shuffled_ranks(ids, _THINNING_SALT), share))
    return training.where(lambda rows: shuffled_ranks(rows.ids, _THINNING_SALT) <= cut, share)


def _numbered(runner: Runner, index: int, models: int) -> Runner:
    """A runner whose progress says which of the models it is training."""
    if not (progress := runner.progress):
        return runner

    def numbered_progress(stage: str, done: int, total: int) -> None:
        title = tr(
            "Model {number} of {models}: {stage}", number=index + 1, models=models, stage=tr(stage)
        )
        progress(title, done, total)

    return Runner(runner.jobs, numbered_progress)


def _merged_from_folds(
    source: Source, settings: Classic, partition: Partition, runner: Runner
) -> list[Learned]:
    """Classic models from one pass: a split's tally is the sum of those of its training folds."""
    work = partial(_tally_folds, classic_terms(source, settings, runner), source, partition)
    by_fold = runner.reduce(work, _merge_by_fold, source, translatable("Counting"))
    # Running sums from both ends give every split's tally in a few merges for each fold.
    up_to = list(accumulate(by_fold[:-1], Tally.merged))
    if partition.forward:
        tallies = up_to
    else:
        onward = list(accumulate(by_fold[:0:-1], Tally.merged))[::-1]
        tallies = [onward[0], *map(Tally.merged, up_to[:-1], onward[1:]), up_to[-1]]
        tallies = tallies[partition.tested[0] :]
    # The notes are those of all the folds together, which are what `train` would say.
    whole, notes = classic_model(up_to[-1].merged(by_fold[-1]), source, settings)
    notes += classic_notes(whole, source, runner)
    return [Learned(classic_model(tally, source, settings).model, notes) for tally in tallies]


def _tally_folds(
    terms: Sequence[Term], source: Source, partition: Partition, rows: Rows
) -> list[Tally]:
    folds, target = partition.folds(rows), source.target
    in_folds = (rows.take(np.flatnonzero(folds == fold)) for fold in range(len(partition.shares)))
    return [Counting(target, terms).tally(part) for part in in_folds]


def _merge_by_fold(first: list[Tally], second: list[Tally]) -> list[Tally]:
    return list(map(Tally.merged, first, second))
