"""The kinds of term: how each tallies rows, and the evidence it draws from its tally."""
