"""What code that extends `distributions` relies on, and results that need no other library to check."""

import copy
import math
import pickle
from typing import ClassVar

import pytest

import rtensor as torch
from rtensor import distributions as D
from rtensor.distributions import constraints
from rtensor.distributions.utils import lazy_property
from rtensor.testing import assert_close


class Shifted(D.Normal):
    arg_constraints: ClassVar = {"shift": constraints.positive}

    def __init__(self, shift, validate_args=None):
        self.shift = shift
        super().__init__(shift + 1, 1.0, validate_args)

    @lazy_property
    def twice(self):
        return 2 * self.shift

    def expand(self, batch_shape, _instance=None):
        new = self._get_checked_instance(Shifted, _instance)
        new.shift = self.shift.expand(batch_shape)
        return super().expand(batch_shape, _instance=new)


def test_a_subclass_is_checked_and_expanded():
    with pytest.raises(ValueError, match="Shifted: expected shift to satisfy GreaterThan"):
        Shifted(torch.tensor(-1.0))
    law = Shifted(torch.ones(3, requires_grad=True))
    with torch.no_grad():
        assert law.twice.requires_grad and law.twice is law.twice
    wide = law.expand((2, 3))
    assert type(wide) is Shifted and wide.loc.shape == wide.twice.shape == wide.sample().shape == (2, 3)
    with pytest.raises(NotImplementedError, match="its own expand"):
        law._get_checked_instance(D.Normal)


def test_a_distribution_may_be_a_module():
    class Prior(D.LogNormal, torch.nn.Module):
        pass

    prior = Prior(0.0, 2.0)
    prior.register_buffer("extra", torch.ones(1))
    assert copy.deepcopy(prior).scale == 2 and list(prior.state_dict()) == ["extra"]


def test_the_most_specific_divergence_wins(monkeypatch):
    for pair, answer in [((Shifted, D.Normal), 1), ((D.Normal, Shifted), 2)]:
        monkeypatch.setitem(D.kl._KL_REGISTRY, pair, None)
        D.register_kl(*pair)(lambda p, q, answer=answer: answer)
    plain, shifted = D.Normal(0.0, 1.0), Shifted(torch.ones(()))
    assert [D.kl_divergence(*pair) for pair in [(plain, plain), (shifted, plain), (plain, shifted)]] == [0, 1, 2]
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Shifted, Shifted\)"):
        assert D.kl_divergence(shifted, shifted) == 1


def test_a_cache_inverts_what_rounding_has_lost():
    x, squash = torch.tensor(30.0), D.TanhTransform(cache_size=1)
    assert squash.inv(squash(x)) is x and squash.inv.inv is squash
    for restored in (pickle.loads(pickle.dumps(squash.inv)), copy.deepcopy(squash.inv)):
        assert restored == squash.inv and restored(torch.zeros(())) == 0


def test_an_affine_jacobian_counts_a_broadcast_scale():
    stretch, x = D.AffineTransform(0, torch.tensor([2.0, 3.0]), event_dim=2), torch.ones(4, 2)
    assert_close(stretch.log_abs_det_jacobian(x, stretch(x)), torch.tensor(4 * math.log(6)))


def test_lkj_correlations_all_have_one_variance():
    torch.manual_seed(0)
    factors = D.LKJCholesky(5, 1.5).sample((20_000,))
    variances = D.utils.tril_matrix_to_vec(factors @ factors.mT, -1).var(0)
    assert_close(variances, torch.full((10,), 1 / (2 * 1.5 + 4)), rtol=0.05, atol=0)


def test_the_mode_of_kumaraswamy_is_a_peak():
    law = D.Kumaraswamy(torch.tensor(2.0).double(), 5.0)
    peak = law.mode.requires_grad_()
    assert torch.autograd.grad(law.log_prob(peak), peak)[0].abs() < 1e-12


def test_a_nearly_singular_wishart_stays_definite():
    torch.manual_seed(0)
    law = D.Wishart(2.05, torch.eye(3))
    assert law.log_prob(law.sample((2000,))).isfinite().all()


@pytest.mark.parametrize(
    "make", [lambda a: D.Gamma(a, 2.0), lambda a: D.Beta(a, 2.0), lambda a: D.Wishart(a + 1, torch.eye(2))]
)
def test_draws_have_the_gradient_of_the_mean(make):
    torch.manual_seed(0)
    a = torch.tensor([0.3, 4.0], requires_grad=True)
    estimate, exact = (torch.autograd.grad(x.sum(), a) for x in (make(a).rsample((20_000,)).mean(0), make(a).mean))
    assert_close(estimate, exact, rtol=0.05, atol=0)
