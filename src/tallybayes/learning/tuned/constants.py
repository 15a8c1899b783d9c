"""The tuned model's constants, each with its reason.

Those that affect scoring are copied into the terms, and so into the model file: changing one here
never changes a saved model.
"""

# ---- Statistical constants for numbers, dates and categories

# They were chosen on the development tables that docs/tuned-model.md names, and on the generated
# situations in benchmarks/. The changes in log loss below are geometric means over those tables.

# Tallies from 7/8 of the rows are nearly as good as from all. Five folds cost small tables 0.7%.
FOLDS = 8
# With fewer groups than this for each fold, a class is dealt in turn, lest a fold get none.
FEW_GROUPS_PER_FOLD = 12.5
# A set of copies keeps at most this many times the weight of its class's usual set.
# A lower cap gains 0.5% on uneven copies, but bends the counts that displays show.
MOST_COPIES = 10
# Class rates from fewer rows than this mean little: of a table, a value, or a column's empty cells.
FEW_ROWS = 25
# A stage must save this many nats, plus the log of the number of inputs that it could pick from.
# Pure noise then passes in a few tables of a hundred.
CHANCE_NATS = 3.0
# Tallies of errors must save this much more for each view: what a weight of zero or more saves by
# luck, on average.
CHANCE_NATS_PER_VIEW = 0.25
# Twice `CHANCE_NATS`, for what the user is told: a special code, or the cost of a monotone rule.
CLEAR_NATS = 6.0
# For trees, the log of the inputs fades beyond this many rows, where a lucky pass costs little.
TINY_TABLE = 200

# A column of many rare values, such as addresses, must beat chance by so many standard errors.
CLEAR_ERRORS = 2.5
# Where tuning proves nothing, plain naive Bayes gets a weight by Bayes' rule. These are the
# weights that it may deserve, with their prior probabilities.
CLASSIC_SHARES = {1.0: 0.7, 0.7: 0.1, 0.45: 0.1, 0.2: 0.1}
# Up to this many rows, that weight is as likely real as not. More rows would have shown it.
EVEN_ODDS_ROWS = 50
# With under `FEW_ROWS`, all the columns together weigh at least as much as so many. The more
# columns there are, the more of their evidence is noise.
COLUMNS_TRUSTED_UNTUNED = 2
# A monotone rule gets a note if it adds this share to the loss.
NOTED_COST = 0.02

# Special codes, such as -1 or 9999, are looked for among this many values at each end of a range.
CODES_AT_AN_END = 3
# A code needs this many rows, about half of `FEW_ROWS`, to have a rate of its own.
FEWEST_CODE_ROWS = 13
# A value is a code whatever its rate if it lies so many times the span of the rest beyond them.
# It lies beyond a gap if it is half as many bins' widths away.
FAR_FROM_THE_REST = 10
# A model of single columns may become a scorecard, whose cut points a person applies by hand.
ROUND_EDGE_DIGITS = 3
# A number has this many bins for each square root of the rows. Smoothing makes up for fine ones.
BINS_PER_ROOT, FEWEST_BINS = 2, 8
# Rare events lie in the tails, so the bin at either end is halved this often, down to so many rows.
TAIL_HALVINGS, FEWEST_TAIL_ROWS = 3, 4
# That count takes so many steps to double, so that a few rows more or less move no edge far.
BIN_COUNT_STEPS = 3
# Without one part in so many at each end, a number has a span. Its range ends at most so many
# spans further out, so that one wild number cannot set its scale.
TAIL_PART, OUTLIER_REACH = 200, 2
# Bins are smoothed over these shares of the rows, times rows^-0.2: for detail, and for the trend.
# One width between them costs small tables 0.7%.
SMOOTHING_WIDTHS = (0.12, 0.5)
# The penalty on a view's squared weight: a prior standard deviation of about 0.4.
VIEW_RIDGE = 3.0
# Just enough to keep a fitted stage's scale, and the intercept of a rare class, finite.
LIGHT_RIDGE = 0.5

# To test a date for a trend, its rows are cut into sqrt(rows) / this many periods, within limits.
ROOTS_PER_PERIOD, PERIODS = 5, (4, 24)
# A model is taken to be used for this share of its training period.
HORIZON = 0.25
# In days. A period that lacks only a few weeks of a year has seen every season.
NEARLY_A_YEAR = 330
# A year ends where it began, as seasons do, if the gap is under this share of its largest one.
SEASON_CLOSES = 0.25
# A passing date is tallied in periods of so many bins.
PERIOD_BINS = (1, 4, 16)
# Dates that are this correlated are both passing if one is, or half of their gap would be left.
DATES_TOGETHER = 0.7

# A date is also read as its gap to the next few dates. So is a number, if the gap has under this
# share of its spread, up to so many of the narrowest.
GAP_NEIGHBOURS = 3
NARROW_GAP, MOST_NUMBER_GAPS = 0.3, 4

# Tails heavy enough that one odd number cannot decide a row. Ten does as well.
DEGREES_OF_FREEDOM = 5.0
# For each number of a density: imagined rows of the pooled covariance in a class's own, and of
# the pooled one's diagonal in it. They keep a covariance usable where rows are few.
COVARIANCE_ROWS = 0.4

# A density reads up to this many numbers. More are read as so many principal components, if those
# that stand out from noise hold this share of the variance; and as straight lines too.
DENSITY_NUMBERS = 64
COMPONENTS = 40
LEAST_EXPLAINED = 0.25
# With fewer rows than this for each component, the components would be mostly noise.
ROWS_PER_COMPONENT = 4
# The lines' ridge, in imagined rows for each number: as in a density if one would have room for
# the numbers, and else the best of these.
FEW_NUMBERS_RIDGE, SLOPE_RIDGES = COVARIANCE_ROWS, (0.5, 2.0, 8.0)
# The variance added to a number that the others decide. Their relation can then shift by a fifth
# of a standard deviation, and look no stranger than any other number does.
SLACK = 0.04
# Such a number's residuals are cut off at so many deviations, lest outliers pass for evidence.
LARGEST_RESIDUAL = 3

# A number is read as its logarithm if its skew is over this, and falls to under this share.
LEAST_SKEW, SKEW_LEFT_BY_LOG = 1, 1 / 3
# Before that it is shifted by this share of its mean, so that its lowest value is no outlier.
LOG_SHIFT = 0.1

# Trees keep up to this many of a column's values apart, and all if they are no more than a few.
MANY_VALUES = 64
FEW_VALUES = 10
# Pairs are tallied among so many of the strongest columns that have more values than a few.
PAIRED_COLUMNS = 6
# A tally of errors has a view for each of these pseudo-counts: from trusting one row to a dozen.
TALLY_PSEUDO_COUNTS = (0.03, 0.5, 8.0)

# A key of known subjects holds this many nats more than it takes to tell them apart.
KEY_SURPRISE = 5.0
# A later key may hold this many nats less than the first.
KEY_SHORTFALL = 1.0
# A column's merit is the nats that it adds, over -log(share of mates kept together) plus this cost,
# which favours few columns. Below the least merit it adds nothing but rounding.
KEY_COLUMN_COST, KEY_LEAST_MERIT = 0.01, 1e-3
# One key is enough if it keeps this share of the mates together. Otherwise there are so many.
KEY_SUFFICES = 0.97
MAX_KEYS = 12
# A key reads a number in cells of so many of its finest bins, each a power of two. It reads no
# column that parts most mates.
KEY_GRID_STEPS = (1, 2, 4, 8, 16, 32, 64, 128)
KEY_LEAST_KEPT = 0.5
# Once a key holds enough, it takes on only columns that keep this share of the mates together.
KEY_SPARE_KEPT = 0.99
# Where labels last, keys are stretches of so many steps in time, or more if that makes too many.
KEY_STRETCHES, MOST_STRETCHES = (2, 8, 32), 2_000
# To serve strangers too, a model may give up this share of its gain on subjects that come back.
COST_OF_STRANGERS = 0.08
# A fit without guessed links replaces the first only if it wins by so many standard errors.
CLEARLY_BETTER_ERRORS = 2
# Subjects are remembered if about this share of the rows belong to one that came back.
FEWEST_RETURNING = 0.04
# They must also save this share of the loss: every explanation and export would carry the term.
LEAST_SUBJECT_SAVING = 0.01
# Keys that were seen once are kept if this share of them can be expected to come back.
LEAST_RETURN = 0.1

# Six splits make 64 cells. With four, tables that have deep interactions lose 10% and more.
TREE_DEPTH = 6
# Added to a cell's curvature, which pulls its step toward that of the cell it was split from.
# It follows the root of all the rows' curvature, within limits: where few rows are still in doubt,
# the usual ridge would keep the trees from learning, at a cost of 10% and more.
RIDGE_PER_ROOT, CELL_RIDGES = 0.25, (0.5, 8.0)
# The learning rate starts here, and rises toward the rate that is best on held-out rows.
LEAST_RATE = 0.1
# If only a few trees are allowed, each must do more: their rates add up to at least this.
LEAST_TOTAL_RATE = 3
# A Newton step is only right nearby, and a cell of confident mistakes would ask for a huge one.
LARGEST_STEP = 4.0
# Each booster holds out one fold. Tables of up to `SMALL_TABLE` rows can afford twice as many.
BOOSTERS = 2
SMALL_TABLE = 5_000
# The most trees of all the boosters together, unless `pairs` says otherwise. Each takes time to
# score, and room in an export.
MAX_TREES = 400
# Where that leaves room, so many more boosters repeat their schedule, each with up to so many
# trees for one. A fit on slightly other rows then differs by two fifths less.
MORE_BOOSTERS = 2
FINER_STEPS = 4
# A repeat is offered this share of the inputs that the first boosters mostly used. That saves a
# twentieth of a fit, and loses nothing. To search fewer rows as well loses 2% on sharp rules.
REPEAT_OFFERED = 0.5
# A mean overfits later than each booster alone, so each keeps this many times its best count.
MORE_TREES = 1.25
# The boosters are compared after so many trees each, or one part in so many of the best count if
# that is more: threads wait for each other at every comparison.
ROUND_TREES, ROUND_PART = 8, 4
# They stop after two such rounds with no gain.
PATIENCE, PATIENCE_PART = 2 * ROUND_TREES, ROUND_PART // 2
# A booster's next tree must be expected to save this share of the loss.
LEAST_SAVING = 3e-5
# A tree chooses among this many inputs. With 8 it is a quarter quicker, and loses 1.5%.
OFFERED_INPUTS = 32
# An input of average strength starts as if it had been used this often, and is offered accordingly.
HEAD_START = 3
# Splits are chosen on a factor times a power of the rows, and on so few at least. Fewer rows than
# all also keep the trees from repeating each other.
SEARCH_ROWS, SEARCH_POWER, FEWEST_SEARCH_ROWS = 0.8, 0.9, 256
# Scoring a bin in every cell takes as long as adding up so many rows. Eight bins lose 0.5%.
ROWS_PER_SEARCH_BIN, FEWEST_SEARCH_BINS = 128, 32

# ---- Statistical constants for text

# They were chosen on banking77, sms-spam and waimai-10k. The changes in log loss below are
# geometric means over those and three other sets: book and hotel reviews in Chinese, short
# descriptions of software, and banking77's questions with their classes merged at random.

# A category is read as text if its words save this share of the loss, by so many standard errors.
# The bar is high, since a model with a text cannot be exported. A word's weight has this ridge.
LEAST_WORD_SAVING, WORD_ERRORS, WORD_RIDGE = 0.04, 4, 2.0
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
# Words are also counted in full, without the logarithm, if a text says each this often on average.
# With fewer repeats that family would only copy the first.
REPEATED_WORDS = 1.5
# Texts outside the sample help to judge those within it only if a sampled row is worth this much
# of an independent one. Otherwise they may be near copies, which would vouch for each other.
INDEPENDENT_TEXTS = 0.95

# ---- Budgets, which bound time and memory, and change nothing for a table that is within them

# The sample has about this many cells, within these numbers of rows,
SAMPLE_CELLS = 20_000_000
SAMPLE_ROWS = (3_000, 1_000_000)
# where a cell that is no number counts as this many, being held with its text, code and hash.
CATEGORY_CELLS = 6
# Weights and trees are learned on no more of the sample's rows x classes than this.
MAX_SCORES = 2_000_000
# Bins are chosen on this many rows, and the scales of a density's numbers on this many.
BIN_ROWS = 30_000
SCALE_ROWS = 2_000
# Narrow gaps are looked for on this many.
GAP_ROWS = 500
# The most counts that all the bins may take, and the most sums that the densities may.
BIN_BUDGET = 1 << 19
DENSITY_BUDGET = 1 << 17
# The most counts that all the folds together may take.
FOLD_BUDGET = 1 << 23
# Weights are fitted to this many numbers of views, or to so many rows a class if that is more.
VIEW_BUDGET = 1 << 20
ROWS_PER_CLASS = 10
# The most views with a weight of their own, and the most numbers that they may take.
MAX_FREE_VIEWS = 120
MAX_VIEW_ENTRIES = 1 << 23

# A date is tested for a trend in the meaning of so many other inputs.
TREND_INPUTS = 64
# The most numbers that are read together.
MAX_JOINT_NUMBERS = 2048
# The most keys x classes in the tables of pairs, and again in those of known subjects.
KEY_BUDGET = 1 << 20
# Keys are chosen among so many columns, on so many subjects and pairs of mates.
KEY_COLUMNS = 48
KEY_ROWS = 600

# The most trees x rows x scores.
TREE_BUDGET = 240_000_000
# The most trees that `pairs` can ask for.
MAX_PAIRS = 2_000
# The most cells x classes in a tree, which makes the trees of many classes shallower.
CELL_BUDGET = 2_048
# The class that a tree is grown for is drawn by the errors of about this many rows.
CLASS_DRAW_ROWS = 2_000
# Trees read only this many inputs, the strongest alone.
SEARCHED_INPUTS = 200

# Weights of text are learned on at most about this many bytes of text, or a sixth as many counts,
SAMPLE_TEXT_BYTES = 16_000_000
BYTES_PER_COUNT = 6
# but on at least this many rows.
FEWEST_TEXTS = 200
# With text, a dozen views of rows by classes are held at once, so those are at most this many.
MAX_TEXT_SCORES = 1_500_000
# The linear models have at most this many weights, for the commonest features by the classes.
LINEAR_WEIGHTS = 4_000_000
# A family of features keeps this many counts of a feature in a class, and as many linear weights.
TEXT_CELLS = 600_000
# The words of categories are judged on this many rows x classes.
WORD_SCORES = 8_000
# A matrix's typical value is the median of about this many of its values.
TYPICAL_VALUES = 10_000
# This many of the commonest words, pairs and triples are each kept by name, for displays.
LISTED_PHRASES = 1500

# ---- Numerical guards, which keep a division or a factorisation finite

# Imagined rows at the overall mean, in each class's mean.
CENTRE_ROWS = 0.01
# Of a standardised number. Under the second, what an exact relation leaves is only rounding.
LEAST_VARIANCE, ROUNDING_VARIANCE = 1e-4, 1e-6
LEAST_RIDGE = 1e-4
LEAST_PROBABILITY = 1e-9
