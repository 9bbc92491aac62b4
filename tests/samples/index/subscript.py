"""What square brackets do, as operators."""

from .._sample import Sample
from ._common import index_put


def putting(d, accumulate):
    x = d.sized(count := d.grown(4), 3, d.size())
    rows = d.indices(count, d.size(), negative=True) if accumulate else d.distinct_indices(count)
    return x, (rows, d.indices(3, len(rows))), d.under(d.sized(len(rows), x.shape[2])), accumulate


SAMPLES = [
    Sample("index_put", lambda d: putting(d, d.flag()), index_put),
]
