"""What this family's samples share."""

LENGTHS = (4, 1, 2, 7, 10, 37)
