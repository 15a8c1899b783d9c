"""Rows that are too few to tune on."""

FEW_ROWS = 25
