"""The learners, and their pass over the batches."""
