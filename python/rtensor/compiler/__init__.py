"""`compile`: the Python code runs at every call, while its operators are queued and then run fused."""

from rtensor import _public
from rtensor.compiler._explain import Explanation, Pass, Run, explain
from rtensor.compiler._wrappers import OptimizedModule, compile, disable, is_compiling

__all__ = ["Explanation", "OptimizedModule", "Pass", "Run", "compile", "disable", "explain", "is_compiling"]

_public.publish(__name__)
