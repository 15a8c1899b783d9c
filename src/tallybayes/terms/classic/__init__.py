"""The terms of the textbook model."""
