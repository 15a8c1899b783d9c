"""The one way in to both learners."""

from tallybayes.data.source import Source
from tallybayes.learning.classic import Learned, learn_classic
from tallybayes.learning.runners import Runner
from tallybayes.model.settings import Classic, Settings


def learn(source: Source, settings: Settings, runner: Runner) -> Learned:
    """Train the classic or the tuned model, whichever the settings are for."""
    if isinstance(settings, Classic):
        return learn_classic(source, settings, runner)
    # Imported here, so that the classic model starts without the tuned learner's kernels.
    from tallybayes.learning.tuned.fit import learn_tuned

    return learn_tuned(source, settings, runner)
