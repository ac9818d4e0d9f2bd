"""Plumbing that knows nothing of tasks: checks, files, tables and lazy names."""
