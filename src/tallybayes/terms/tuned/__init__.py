"""The terms of the tuned model."""
