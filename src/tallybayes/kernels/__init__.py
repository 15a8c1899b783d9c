"""The compiler wrapper, and the loops and array helpers that several terms share."""
