"""The compiler wrapper, and the loops and tables that several terms share."""
