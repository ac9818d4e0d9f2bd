"""Users' own torch modules and source files."""
