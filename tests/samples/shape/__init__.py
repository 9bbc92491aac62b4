"""Views, and copies that join, repeat or reorder elements."""
