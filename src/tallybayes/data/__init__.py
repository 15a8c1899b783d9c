"""Tables in memory: any frame or array becomes typed batches.

containers   frames makes a `batch` of anything: arrays, mappings, pandas_batch, polars_batch,
             arrow_batch; lazy and row_order serve polars queries
cells        values, floats and times read Python values; cells and numerals read strings;
             spelling and known_categories say which spellings are one value
types        column_types is the rule, on counts from profiling and prose; frame_types applies
             it to a table in memory, and kinds overrides it
learning     inputs makes a `source` of parts; roles sets labels, weights and groups apart
predicting   input_schema, which a model holds, finds its `schema` of columns in later tables
"""
