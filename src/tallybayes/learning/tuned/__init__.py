"""The tuned learner. `fit.py` shows its steps in order."""
