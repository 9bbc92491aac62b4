"""The views, as contiguous copies."""

from dataclasses import replace

from .._common import ONE
from .._sample import Sample
from . import split, view
from ._common import narrowing, sliced

VIEWS = """
    as_strided diagonal expand permute select squeeze t transpose unfold unsqueeze view view_as_real view_as_complex
    split_with_sizes unbind
"""

SAMPLES = [
    *(
        replace(sample, name=f"{sample.name}_copy", view=False, strided=sample.name != "as_strided")
        for sample in view.SAMPLES + split.SAMPLES
        if sample.name in VIEWS.split()
    ),
    Sample("alias_copy", ONE, lambda x: x),
    Sample("detach_copy", ONE, lambda x: x, order=0),
    Sample("slice_copy", narrowing, sliced),
    Sample("split_copy", split.splitting, split.split),
]
