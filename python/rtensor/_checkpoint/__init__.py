"""Checkpoints in PyTorch's format: a zip archive of one pickle, and a file of raw bytes for each storage."""

from rtensor._checkpoint.reading import load as load
from rtensor._checkpoint.writing import save as save
