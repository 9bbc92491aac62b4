"""Seeded matrices on which factorisations tend to go wrong, in double precision."""

import numpy as np
from scipy import linalg


class Maker:
    def __init__(self, dtype, seed=0):
        self.rng, self.is_complex = np.random.default_rng(seed), np.dtype(dtype).kind == "c"
        self.digits = np.finfo(dtype).precision
        self.extreme = 1e200 if self.digits > 6 else 1e25

    def normal(self, *shape):
        real, imaginary = self.rng.normal(size=(2, *shape))
        return real + 1j * imaginary if self.is_complex else real

    def with_values(self, rows, cols, values):
        """A matrix with these singular values."""
        u, v = (np.linalg.qr(self.normal(size, len(values))).Q for size in (rows, cols))
        return u * values @ v.conj().T

    def falling(self, count):
        """From 1 down through most of the dtype's digits."""
        return np.logspace(0, 3 - self.digits, count)

    def regular(self, rows, cols):
        """Matrices of full rank, by name."""
        count = min(rows, cols)
        plain = self.with_values(rows, cols, np.linspace(1, 2, count))
        companion = np.eye(rows, cols, -1, plain.dtype)
        companion[0] = np.append(self.normal(cols - 1), 1)
        return {
            "random": self.normal(rows, cols),
            "ill-conditioned": self.with_values(rows, cols, self.falling(count)),
            "repeated values": self.with_values(rows, cols, 1.0 + np.arange(count) % 2),
            "graded rows": self.falling(rows)[:, None] * plain,
            "graded columns": self.falling(cols)[::-1] * plain,
            "permutation": np.eye(rows, cols)[self.rng.permutation(rows)],
            "cycle": np.roll(np.eye(rows, cols), 1, 0),
            "Jordan block": 2 * np.eye(rows, cols) + np.eye(rows, cols, 1),
            "companion": companion,
            "huge": plain * self.extreme,
            "tiny": plain / self.extreme,
        }

    def deficient(self, rows, cols):
        rank = min(rows, cols) // 2
        return {
            "zero": np.zeros((rows, cols)),
            "ones": np.ones((rows, cols)),
            "half rank": self.with_values(rows, cols, np.ones(rank)),
            "zero column": self.normal(rows, cols) * (np.arange(cols) != cols // 2),
            "nilpotent": np.eye(rows, cols, -1),
            "Hilbert": linalg.hilbert(max(rows, cols))[:rows, :cols],
            "steeply graded": self.normal(rows, cols) * np.geomspace(1, 1 / self.extreme, cols),
        }

    def every(self, rows, cols):
        return self.regular(rows, cols) | self.deficient(rows, cols)

    def definite(self, size):
        basis, grades = np.linalg.qr(self.normal(size, size)).Q, np.sqrt(self.falling(size))
        plain = basis * np.linspace(1, 2, size) @ basis.conj().T
        return {
            "ill-conditioned": basis * self.falling(size) @ basis.conj().T,
            "graded": grades[:, None] * plain * grades,
            "huge": plain * self.extreme,
            "tiny": plain / self.extreme,
        }
