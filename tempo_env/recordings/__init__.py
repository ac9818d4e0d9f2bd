"""Labelled series, from files or arrays, as a task."""
