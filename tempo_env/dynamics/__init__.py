"""The packed world, its random numbers, and the one step."""
