"""What every model shares: its interface, record, scaling and file."""
