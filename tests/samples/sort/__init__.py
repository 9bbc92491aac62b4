"""Ordering values, and searching them."""
