"""Self-contained HTML pages: for a benchmark, and for one model."""
