"""Tables in memory: any frame or array becomes typed batches.

containers/   anything becomes a `batch`, which is all that a term reads
cells         `values` holds Python's objects, and `parsing` reads strings; `spelling` and `names`
              say which spellings are one value
types         `inference` makes a `schema.Column` of the cells that `profiling` counts
learning      `inputs` makes a `source` of parts, with labels, weights and groups set apart
predicting    `input_schema`, which a model holds, finds its columns in later tables
"""
