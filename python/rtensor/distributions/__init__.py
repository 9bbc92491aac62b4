"""Probability distributions, over batches of parameters."""

from rtensor import _migration
from rtensor.distributions.bernoulli import Bernoulli
from rtensor.distributions.beta import Beta
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.dirichlet import Dirichlet
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.independent import Independent
from rtensor.distributions.kl import kl_divergence, register_kl
from rtensor.distributions.laplace import Laplace
from rtensor.distributions.log_normal import LogNormal
from rtensor.distributions.multivariate_normal import MultivariateNormal
from rtensor.distributions.normal import Normal
from rtensor.distributions.one_hot_categorical import OneHotCategorical
from rtensor.distributions.poisson import Poisson
from rtensor.distributions.uniform import Uniform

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


_migration.keep_old_paths()
