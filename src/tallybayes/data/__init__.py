"""Tables in memory: any frame or array becomes typed batches.

containers/   anything becomes a `batch`, which is all that a term reads
cells         `values` and `floats` read Python's objects, and `parsing` reads strings; `spelling`
              and `names` say which spellings are one value
inference/    each column's type and style, stored as a `schema.Column`; `kinds` overrides it
learning      `inputs` makes a `source` of parts; `roles` sets labels, weights and groups apart
predicting    `input_schema`, which a model holds, finds its columns in later tables
"""
