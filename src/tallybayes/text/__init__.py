"""Tokens, and the features made of them."""
