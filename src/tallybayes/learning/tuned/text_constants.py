"""The constants of the tuned model's text features."""

# They were chosen on banking77, sms-spam and waimai-10k. The changes in log loss below are
# geometric means over those and three other sets: book and hotel reviews in Chinese, short
# descriptions of software, and banking77's questions with their classes merged at random.

# Occurrences added to each class's count of a feature, in the sharp and the smooth view. The first
# trusts a feature that was seen once, the second only a common one. Either alone loses 1% or more.
TEXT_SMOOTHING = (0.15, 4.0)
# A text's opening is its first 60 tokens, and the eleventh counts half: headlines and questions
# put their subject first.
OPENING = (60, 10.0)
# The penalty on a text view's squared weight. A value is about 1 / sqrt(length), so the weights
# are larger than those of a column's views, and their penalty is smaller.
TEXT_RIDGE = 0.3
# A text's dozen views get no weight unless they save this many nats. On 60 texts with shuffled
# labels, 2.5 is 3% worse than a guess and 5 is 0.7% worse. With real labels, 5 is no worse.
TEXT_CHANCE_NATS = 5.0
# Both linear models compare a row's class only with this many of its likeliest rivals. On 77
# classes, all of them would gain 0.7%.
RIVALS = 4
# A row teaches the Newton step nothing if its error is below this. Otherwise the many rows that
# are nearly right drown the few that are wrong, which costs 1.4%.
LEAST_ERROR = 0.02
# The step is shrunk as if this many more rows held each feature and were wholly wrong.
STEP_SHRINKAGE = 6.0
# The support vector machine's C, and its passes over the rows. A C that is four times larger or
# smaller, or twice the passes, changes the loss by under 0.5%.
MARGIN_COST = 0.2
MARGIN_PASSES = 4

# Budgets, which bound time and memory.
# Weights are learned on at most about this many bytes of text, or a sixth as many counts,
SAMPLE_TEXT_BYTES = 16_000_000
BYTES_PER_COUNT = 6
# but on at least this many rows.
FEWEST_TEXTS = 200
# With text, a dozen views of rows by classes are held at once, so those are at most this many.
MAX_TEXT_SCORES = 1_500_000
# The linear models have at most this many weights, for the commonest features by the classes.
LINEAR_WEIGHTS = 4_000_000
# This many of the commonest words, pairs and triples are each kept by name, for displays.
LISTED_PHRASES = 1500
