"""A model in forms that run without this library."""
