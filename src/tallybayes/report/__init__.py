"""One self-contained page on how good a model is and what it learned."""
