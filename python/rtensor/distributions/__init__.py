"""Probability distributions, over batches of parameters."""

from rtensor import _public
from rtensor.distributions._base import Distribution, Independent
from rtensor.distributions._continuous import Exponential, Laplace, LogNormal, Normal, Uniform
from rtensor.distributions._discrete import Bernoulli, Categorical, OneHotCategorical, Poisson
from rtensor.distributions._gamma import Beta, Dirichlet, Gamma
from rtensor.distributions._multivariate import MultivariateNormal
from rtensor.distributions.kl import kl_divergence, register_kl

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "Independent",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "Uniform",
    "kl_divergence",
    "register_kl",
]

_public.publish(__name__)
