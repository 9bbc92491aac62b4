"""Sobol sequences."""

import pickle

import numpy as np
import pytest
from scipy.stats import qmc

import rtensor
from rtensor.quasirandom import SobolEngine


@pytest.mark.parametrize(("dimension", "skipped"), [(1, 0), (40, 0), (300, 2**13 + 5)])
def test_the_points_are_scipys(dimension, skipped):
    reference = qmc.Sobol(dimension, scramble=False)
    expected = (reference.fast_forward(skipped) if skipped else reference).random(16)
    points = SobolEngine(dimension).fast_forward(skipped).draw(16, dtype=rtensor.float64)
    np.testing.assert_array_equal(points.numpy(), expected)


def test_the_table_reaches_the_last_dimension():
    expected = qmc.Sobol(SobolEngine.MAXDIM, scramble=False).random(32)
    np.testing.assert_array_equal(SobolEngine(SobolEngine.MAXDIM).draw(32).numpy(), expected)


def test_scrambled_points_still_put_one_in_each_cell():
    points = SobolEngine(5, scramble=True, seed=1).draw_base2(6, dtype=rtensor.float64)
    assert (points * 64).long().sort(0).values.T.tolist() == [list(range(64))] * 5
    assert len((points[:, :2] * 8).long().unique(dim=0)) == 64
    assert not points.equal(SobolEngine(5, scramble=True, seed=2).draw(64, dtype=rtensor.float64))


def test_an_engine_goes_on_from_where_it_stopped():
    engine = SobolEngine(3, scramble=True, seed=0)
    whole, out = engine.draw(9), rtensor.empty(0)
    assert engine.reset().draw(4).equal(whole[:4])
    assert pickle.loads(pickle.dumps(engine)).draw(5, out=out) is out
    assert out.equal(whole[4:])
    assert engine.draw(0).shape == (0, 3)


def test_rounding_never_gives_one():
    assert SobolEngine(1).draw(2048, dtype=rtensor.bfloat16).max() < 1


def test_a_bad_count_leaves_the_engine_as_it_was():
    engine = SobolEngine(2).fast_forward(3)
    for call in (lambda: engine.draw(-1), lambda: engine.fast_forward(2**30), lambda: engine.draw_base2(2)):
        with pytest.raises(ValueError, match="SobolEngine"):
            call()
    assert engine.num_generated == 3
    with pytest.raises(ValueError, match="dimension"):
        SobolEngine(0)
