"""Shapes, their indexed outlines, and the rays that meet them."""
