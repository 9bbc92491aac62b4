"""The transforms, constraints and helpers of `distributions`, against PyTorch's."""

import math

import pytest
from both import agree, noise

# From the package and a vector of 3 elements. Each takes an argument of the shape (2, 3, 3).
TRANSFORMS = [
    "AbsTransform()",
    "AffineTransform(1.5, -2)",
    "AffineTransform(v, v.exp(), event_dim=1)",
    "CatTransform([ExpTransform(), TanhTransform()], -1, [2, 1])",
    "CatTransform([AffineTransform(v, 2, 1), AffineTransform(1, v, 1)])",
    "ComposeTransform([AffineTransform(v, 2), StickBreakingTransform(), ExpTransform().inv])",
    "ComposeTransform([CorrCholeskyTransform(), ReshapeTransform((3, 3), (9,)), SigmoidTransform()], cache_size=1)",
    "CorrCholeskyTransform()",
    "CumulativeDistributionTransform(Normal(v, 2))",
    "ExpTransform()",
    "IndependentTransform(SoftplusTransform(), 2)",
    "LowerCholeskyTransform()",
    "PositiveDefiniteTransform()",
    "PowerTransform(v)",
    "ReshapeTransform((3, 3), (1, 9))",
    "SigmoidTransform()",
    "SoftmaxTransform()",
    "SoftplusTransform()",
    "StackTransform([ExpTransform(), identity_transform, TanhTransform()], 1)",
    "StickBreakingTransform()",
    "TanhTransform(cache_size=1)",
    "identity_transform",
]
CONSTRAINTS = [
    *("boolean", "corr_cholesky", "lower_cholesky", "lower_triangular", "nonnegative", "nonnegative_integer"),
    *("one_hot", "positive", "positive_definite", "positive_integer", "positive_semidefinite", "real"),
    *("real_vector", "simplex", "square", "symmetric", "unit_interval", "greater_than(0.5)", "greater_than_eq(1)"),
    *("less_than(1)", "interval(-1, 1)", "half_open_interval(0, 1)", "integer_interval(0, 1)", "multinomial(1)"),
    *("independent(positive, 2)", "cat([positive, unit_interval], -1, [1, 2])", "stack([real, positive, real], 1)"),
    "MixtureSameFamilyConstraint(simplex)",
]


def outcome(compute):
    try:
        return compute()
    except (NotImplementedError, ValueError) as error:
        return type(error).__name__


def described(library, transform):
    x = noise(library, 2, 3, 3, dtype="float64")
    x = (x.exp() if "Power" in repr(transform) else x).requires_grad_()
    y = transform(x)
    inverse, jacobian = transform.inv, outcome(lambda: transform.log_abs_det_jacobian(x, y))
    total = y.sin().sum() + (0 if isinstance(jacobian, str) else jacobian.sum())
    return {
        "values": (y, inverse(y.clone()), jacobian, outcome(lambda: inverse.log_abs_det_jacobian(y, x))),
        "gradient": library.autograd.grad(total, x),
        "shapes": (tuple(transform.forward_shape(x.shape)), tuple(transform.inverse_shape(y.shape))),
        "ranks": (transform.domain.event_dim, transform.codomain.event_dim, inverse.domain.event_dim),
        "traits": (
            transform.bijective,
            outcome(lambda: transform.sign),
            transform == inverse,
            inverse.inv == transform,
        ),
        "cached": transform.with_cache(1)(x),
    }


@pytest.mark.parametrize("make", TRANSFORMS)
def test_transforms(make):
    def program(library):
        return described(library, eval(make, vars(library.distributions) | {"v": noise(library, 3, dtype="float64")}))

    agree(program, 1e-9)


@pytest.mark.parametrize("make", CONSTRAINTS)
def test_constraints_and_the_transforms_onto_them(make):
    def program(library):
        D = library.distributions
        constraint, x, one = eval(make, vars(D.constraints).copy()), noise(library, 3, 3), library.eye(3)
        values = library.stack(
            [x, x.softmax(-1), x.exp().tril(), x @ x.T + one, x + x.T, one, 0 * one, (2 * x).round()]
        )
        results = [constraint.is_discrete, constraint.event_dim]
        # In a batch with one asymmetric matrix, PyTorch checks only symmetry.
        results += [constraint.check(value) for value in values.split(1)]
        if not make.startswith(("positive_", "symmetric")):
            results.append(constraint.check(x * math.nan))
        for registry in (D.biject_to, D.transform_to):
            transform = outcome(lambda registry=registry: registry(constraint))
            results.append(transform if isinstance(transform, str) else described(library, transform))
        return results

    agree(program, 1e-9)


@pytest.mark.parametrize(
    "call",
    [
        "broadcast_all(x, 2, x[0])",
        "broadcast_all(1, 2.5)",
        "clamp_probs(x)",
        "logits_to_probs(x), logits_to_probs(x, is_binary=True)",
        "probs_to_logits(x), probs_to_logits(x, is_binary=True)",
        "[tril_matrix_to_vec(x, diag) for diag in (-2, -1, 0, 1)]",
        "[vec_to_tril_matrix(x, diag) for diag in (-2, -1, 0)], vec_to_tril_matrix(x.flatten()[:8], 1)",
    ],
)
def test_helpers(call):
    agree(lambda library: eval(call, vars(library.distributions.utils) | {"x": noise(library, 3, 3)}))
