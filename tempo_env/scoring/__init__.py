"""Rewards for single actions, and metrics over whole episodes."""
