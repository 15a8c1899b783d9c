"""The models to evaluate, and the steps from counting values to the tuned model."""

from dataclasses import dataclass, field, replace

from msgspec import structs

from tallybayes.data.source import Source
from tallybayes.errors import TallyError
from tallybayes.evaluation.dataset import Dataset
from tallybayes.evaluation.splits import Splitting
from tallybayes.locale.wording import translatable
from tallybayes.model.settings import Classic, Settings, Tuned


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
    """The four steps. `settings` go to the step of their own learner."""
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
