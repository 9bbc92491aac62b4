"""Probability distributions, over batches of parameters."""

from rtensor import _migration
from rtensor.distributions import _kl_between, _kl_within  # noqa: F401  (they register their rules)
from rtensor.distributions import constraints as constraints
from rtensor.distributions import utils as utils
from rtensor.distributions.bernoulli import Bernoulli
from rtensor.distributions.beta import Beta
from rtensor.distributions.binomial import Binomial
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.cauchy import Cauchy
from rtensor.distributions.chi2 import Chi2
from rtensor.distributions.constraint_registry import biject_to, transform_to
from rtensor.distributions.continuous_bernoulli import ContinuousBernoulli
from rtensor.distributions.dirichlet import Dirichlet
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.fishersnedecor import FisherSnedecor
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.generalized_pareto import GeneralizedPareto
from rtensor.distributions.geometric import Geometric
from rtensor.distributions.gumbel import Gumbel
from rtensor.distributions.half_cauchy import HalfCauchy
from rtensor.distributions.half_normal import HalfNormal
from rtensor.distributions.independent import Independent
from rtensor.distributions.inverse_gamma import InverseGamma
from rtensor.distributions.kl import kl_divergence, register_kl
from rtensor.distributions.kumaraswamy import Kumaraswamy
from rtensor.distributions.laplace import Laplace
from rtensor.distributions.lkj_cholesky import LKJCholesky
from rtensor.distributions.log_normal import LogNormal
from rtensor.distributions.logistic_normal import LogisticNormal
from rtensor.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rtensor.distributions.mixture_same_family import MixtureSameFamily
from rtensor.distributions.multinomial import Multinomial
from rtensor.distributions.multivariate_normal import MultivariateNormal
from rtensor.distributions.negative_binomial import NegativeBinomial
from rtensor.distributions.normal import Normal
from rtensor.distributions.one_hot_categorical import OneHotCategorical, OneHotCategoricalStraightThrough
from rtensor.distributions.pareto import Pareto
from rtensor.distributions.poisson import Poisson
from rtensor.distributions.relaxed_bernoulli import RelaxedBernoulli
from rtensor.distributions.relaxed_categorical import RelaxedOneHotCategorical
from rtensor.distributions.studentT import StudentT
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from rtensor.distributions.uniform import Uniform
from rtensor.distributions.von_mises import VonMises
from rtensor.distributions.weibull import Weibull
from rtensor.distributions.wishart import Wishart

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
]


_migration.keep_old_paths()
