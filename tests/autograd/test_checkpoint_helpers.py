import pytest

import rtensor
from rtensor.utils.checkpoint import check_backward_validity, detach_variable


def test_detach_variable_makes_leaves():
    x = rtensor.ones(2, requires_grad=True) * 2
    leaf, constant, number = detach_variable((x, x.detach(), 3))
    assert leaf.is_leaf and leaf.requires_grad and not constant.requires_grad and number == 3


def test_check_backward_validity_warns():
    with pytest.warns(UserWarning, match="no input requires grad"):
        check_backward_validity([rtensor.ones(1), 2])
