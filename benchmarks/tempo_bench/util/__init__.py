"""Plumbing for what Tempo writes: figures, tables and folders."""
