"""The legacy types of tensors on GPUs."""

from rtensor._creation import TENSOR_TYPES

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]

BFloat16Tensor = TENSOR_TYPES["rtensor.cuda.BFloat16Tensor"]
BoolTensor = TENSOR_TYPES["rtensor.cuda.BoolTensor"]
ByteTensor = TENSOR_TYPES["rtensor.cuda.ByteTensor"]
CharTensor = TENSOR_TYPES["rtensor.cuda.CharTensor"]
DoubleTensor = TENSOR_TYPES["rtensor.cuda.DoubleTensor"]
FloatTensor = TENSOR_TYPES["rtensor.cuda.FloatTensor"]
HalfTensor = TENSOR_TYPES["rtensor.cuda.HalfTensor"]
IntTensor = TENSOR_TYPES["rtensor.cuda.IntTensor"]
LongTensor = TENSOR_TYPES["rtensor.cuda.LongTensor"]
ShortTensor = TENSOR_TYPES["rtensor.cuda.ShortTensor"]
