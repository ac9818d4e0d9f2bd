"""One file for each format of recorded series."""
