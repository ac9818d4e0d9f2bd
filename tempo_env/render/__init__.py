"""Pictures of the world. They are drawn with Pillow, and only when asked for."""
