"""One file a cell: its equations, their derivative and its first weights."""
