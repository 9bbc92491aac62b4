"""How custom layers turn a size into one for each dimension."""

from functools import partial

from rtensor.nn._arguments import per_dim

_single, _pair, _triple, _quadruple = (partial(per_dim, rank=rank) for rank in (1, 2, 3, 4))
