"""Helpers for building and training networks."""

from rtensor.nn.utils import rnn as rnn
