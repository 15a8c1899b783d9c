"""The parts of `check`: one pass over new rows, their drift from training, and the result."""
