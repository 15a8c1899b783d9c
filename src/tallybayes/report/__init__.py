"""Charts of a model, and the self-contained pages of `report` and `check`."""
