"""One module for each format that a table is written in. `io/output.py` chooses among them."""
