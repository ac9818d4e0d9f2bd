"""Scoring, measuring and filming any agent."""
