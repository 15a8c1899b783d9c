"""The diagnose command."""

from dataclasses import dataclass, replace
from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note
from tallybayes.cli.options import AS_TEXT, DETECT, FileOptions, ModelOptions, PrintOptions
from tallybayes.cli.reading import open_data, running

_UNUSED = Annotated[None, Parameter(parse=False)]


@dataclass(frozen=True, kw_only=True)
class ClassicOptions(ModelOptions):
    # It may be given, so that the flags of `train` can be copied. It changes nothing.
    classic: Annotated[bool, Parameter(show=False)] = True
    group: _UNUSED = None
    related: _UNUSED = None
    pairs: _UNUSED = None
    monotone: _UNUSED = None


_TEXTBOOK = ClassicOptions()


def diagnose(
    training: Annotated[str, Parameter(help="The table that your program learned from.")],
    answers: Annotated[
        str,
        Parameter(
            help="The rows that it classified, with its numbers in a column p_LABEL for each "
            "label, or its labels in a column named prediction."
        ),
    ],
    /,
    *,
    printing: PrintOptions = AS_TEXT,
    model: ClassicOptions = _TEXTBOOK,
    files: FileOptions = DETECT,
) -> None:
    """Check your own naive Bayes program's answers, and name the slip behind wrong ones.

    For example:

        tallybayes diagnose train.csv answers.csv --target play --alpha 1
    """
    table, answered = open_data([training], files, labels=model.labels), open_data([answers], files)
    with running(None) as runner:
        from tallybayes.diagnosis import Examiner

        stated = replace(model, classic=True).settings()
        examiner = Examiner(table, answered, model.roles(), stated, runner)
        diagnosis = examiner.diagnose()
    note(*examiner.notes)
    printing.show(diagnosis.blocks, diagnosis.as_dict)
