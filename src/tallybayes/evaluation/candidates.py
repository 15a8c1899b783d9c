"""The models to evaluate, and the steps from counting values to the tuned model."""

from dataclasses import dataclass, field, replace

from msgspec import structs

from tallybayes.data.source import Source
from tallybayes.errors import TallyError, quoted
from tallybayes.evaluation.splits import Splitting
from tallybayes.evaluation.table import Table
from tallybayes.model.settings import Classic, Settings, Tuned


@dataclass(frozen=True)
class Candidate:
    """Two are equal if they train the same model, whatever their names."""

    name: str = field(compare=False)
    settings: Settings
    # True to read every column as categories, whatever it holds.
    as_categories: bool = False
    # One word, for the name of its column of predictions.
    key: str = field(default="", compare=False)

    @classmethod
    def of(cls, settings: Settings) -> "Candidate":
        return cls("classic" if isinstance(settings, Classic) else "tuned", settings)

    def source(self, table: Table, splitting: Splitting) -> Source:
        """The table with the columns that this model may learn from.

        Identifiers are judged on the whole table: a small training share has too many gaps for
        its row numbers to look consecutive, yet they would give the class away.
        """
        source = table.source
        unused = {table.column(name).name for name in splitting.aside} - source.kinds.keys()
        # Every test row is in a new group, so a group is no evidence even if it has a kind.
        unused |= {table.column(splitting.group).name} if splitting.group else set()
        # A column that is given a kind is never left out.
        offered = source.columns if self.as_categories else table.survey.columns
        columns = [column for column in offered if column.name not in unused]
        if not columns:
            raise TallyError(
                f"there is no column to learn from besides {quoted(source.target.name)}, "
                "identifiers and what splits the rows.\nGive a column a kind to keep it."
            )
        kinds = {it.name: source.kinds[it.name] for it in columns if it.name in source.kinds}
        if self.as_categories and columns[0].type != "counts":
            fold = source.target.fold
            columns = [structs.replace(it, type="category", fold=fold) for it in columns]
            kinds = {column.name: "categorical" for column in columns}
        return replace(source, columns=columns, kinds=kinds)


def comparison(settings: Settings) -> list[Candidate]:
    """The four steps. `settings` go to the step of their own learner."""
    classic = settings if isinstance(settings, Classic) else Classic()
    counting = Classic(prior=classic.prior, unseen="count")
    unsmoothed = structs.replace(counting, alpha=0.0)
    return [
        Candidate("categories, maximum likelihood", unsmoothed, True, "unsmoothed"),
        Candidate("categories, Laplace smoothing", counting, True, "laplace"),
        Candidate("numbers as Gaussians", classic, key="gaussian"),
        Candidate("tuned", settings if isinstance(settings, Tuned) else Tuned(), key="tuned"),
    ]
