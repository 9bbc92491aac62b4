"""Reductions, running results and statistics."""
