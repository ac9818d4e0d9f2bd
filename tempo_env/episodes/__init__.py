"""Whole episodes as arrays, and the sources that yield them."""
