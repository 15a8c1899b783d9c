"""Tables in memory: any frame or array becomes typed batches.

the door      `containers` makes any table a `batch`, which is all that a term reads; each of its
              columns is a `series` or a `polars_series`
cells         `values` holds Python's objects, and `parsing` reads strings, also those of files;
              `spelling` says which spellings are one value or one name
types         `inference` makes a `schema.Column` of the cells that `profiling` counts
learning      `inputs` makes a `source` of parts, with labels, weights and groups set apart; `lazy`
              reads a query; `sampling` draws rows by their place or by their `hashing`
predicting    `input_schema`, which a model holds, finds its columns in later tables
"""
