"""Reading and writing at given positions."""
