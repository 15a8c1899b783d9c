"""The learners, and their passes over a table.

runners, dask_runner   one pass over the parts of a source, on threads or on a cluster
tally                  what a pass counts in each part, and how those counts add up
learners               the way in: classic is one such pass, and tuned/ starts from sample's survey
update                 more rows for a model, and models joined
"""
