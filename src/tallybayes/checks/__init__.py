"""Questions about training data: identifiers, related rows and leaks."""
