"""The one model that both learners produce: scoring, explanation, file format and SQL."""
