"""The tuned model's constants, each with its reason.

Those that affect scoring are copied into the terms, and so into the model file: changing one here
never changes a saved model.
"""

# ---- Statistical constants: they shape the model, and were measured on real tables.

# Tallies from 7/8 of the rows are nearly as good as from all. Five folds cost small tables 0.7%.
FOLDS = 8
# A set of copies keeps at most this many times the weight of its class's usual set.
MOST_COPIES = 10
# Below this many observations, held-out rows cannot tell a good column from a bad one.
FEW_ROWS = 25
# A value needs about this many rows before its own class rates mean anything.
COMMON_ROWS = 20
# A stage is dropped unless it saves this many nats. Twice this is chi-square's 2.5% point.
CHANCE_NATS = 2.5

# Bins are smoothed over these shares of the rows, times rows^-0.2: for detail, and for the trend.
SMOOTHING_WIDTHS = (0.12, 0.5)
# The penalty on a view's squared weight: a prior standard deviation of about 0.3.
VIEW_RIDGE = 5.0

# Tails heavy enough that one odd number cannot decide a row.
DEGREES_OF_FREEDOM = 5.0
# For each number of a density: imagined rows of the pooled covariance in a class's own, and of
# the pooled one's diagonal in it. They keep a covariance usable where rows are few.
POOLED_ROWS = 0.4
DIAGONAL_ROWS = 0.3

# Six splits make 64 cells. With four, tables that have deep interactions lose 10% and more.
TREE_DEPTH = 6
# Added to a cell's curvature, which pulls its step toward that of the cell it was split from.
CELL_RIDGE = 5.0
# The learning rate starts at the first of these, and stays between the other two.
FIRST_RATE, LEAST_RATE, GREATEST_RATE = 0.1, 0.05, 0.7
# A category with rare values is also split by its evidence for this many classes.
EVIDENCE_ENCODINGS = 3

# ---- Budgets: they bound time and memory. More would be a little more accurate.

# The sample has about this many cells, within these numbers of rows,
SAMPLE_CELLS = 20_000_000
SAMPLE_ROWS = (3_000, 1_000_000)
# and no more rows x classes than this.
MAX_SCORES = 6_000_000
# Bins are chosen on this many rows, and the scales of a density's numbers on this many.
BIN_ROWS = 30_000
SCALE_ROWS = 4_000
# The most counts that all the bins may take, and the most sums that the densities may.
BIN_BUDGET = 1 << 19
DENSITY_BUDGET = 1 << 17
# The most counts of categories that all the folds together may take.
FOLD_BUDGET = 1 << 23
# Weights are fitted to this many numbers of views, or to so many rows a class if that is more.
VIEW_BUDGET = 1 << 21
ROWS_PER_CLASS = 10
MAX_FREE_VIEWS = 120

# Each booster holds out one fold. Tables of up to `SMALL_TABLE` rows can afford twice as many.
BOOSTERS = 2
SMALL_TABLE = 5_000
# The most trees of all the boosters together, and the most trees x rows x scores.
MAX_TREES = 400
TREE_BUDGET = 240_000_000
# The most trees that `pairs` can ask for.
MAX_PAIRS = 2_000
# The most cells x classes in a tree, which makes the trees of many classes shallower.
CELL_BUDGET = 2_048
# A split is chosen among this many inputs, on about this many times rows^(3/4) of the rows.
OFFERED_INPUTS = 32
SEARCH_ROWS = 4
# A booster's next tree must be expected to save this share of the loss.
LEAST_SAVING = 3e-5

# ---- Numerical guards: they keep a division or a factorisation finite, and change no more.

CENTRE_ROWS = 0.01
LEAST_VARIANCE = 1e-4
