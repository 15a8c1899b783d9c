"""The one way in to both learners."""

from tallybayes.learning.classic import Learned, learn_classic
from tallybayes.learning.passes import Runner
from tallybayes.model.settings import Classic, Settings
from tallybayes.tables.rows import Source


def learn(source: Source, settings: Settings, runner: Runner) -> Learned:
    if isinstance(settings, Classic):
        return learn_classic(source, settings, runner)
    from tallybayes.learning.tuned import learn_tuned

    return learn_tuned(source, settings, runner)
