"""Rows of results: their schema, merging and statistics."""
