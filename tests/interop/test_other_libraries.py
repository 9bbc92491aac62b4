"""Libraries that take a tensor where they take an array give the same answers."""

import io

import einops.array_api as einops
import numpy as np
import pandas as pd
import pytest
import scipy.fft
import scipy.special
import sklearn
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_curve

import rtensor as torch

IMAGES, LABELS = load_digits(return_X_y=True)
THROUGH_THE_STANDARD = {
    "PCA": lambda x, y: PCA(10, svd_solver="full").fit(x).transform(x),
    "PCA by covariance": lambda x, y: PCA(10).fit_transform(x),
    "Ridge": lambda x, y: Ridge(solver="svd").fit(x, y).predict(x),
    "LDA": lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
    "LDA's labels": lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict(x),
    "ROC curve": lambda x, y: roc_curve(y == 0, x[:, 36])[0],
    "fft": lambda x, y: scipy.fft.fft(x, axis=0),
    "rfftn": lambda x, y: scipy.fft.irfftn(scipy.fft.rfftn(x)),
    "dct": lambda x, y: scipy.fft.dct(x),
    "softmax": lambda x, y: scipy.special.softmax(x, axis=1),
    "rearrange": lambda x, y: einops.rearrange(x, "n (h w) -> h (n w)", h=8),
    "reduce": lambda x, y: einops.reduce(x, "n (h 2 w 2) -> n h w", "max", h=4),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("work", THROUGH_THE_STANDARD.values(), ids=THROUGH_THE_STANDARD)
def test_tensors_in_and_tensors_out(work, dtype):
    expected = work(IMAGES, LABELS)
    with sklearn.config_context(array_api_dispatch=True):
        found = work(torch.tensor(IMAGES.astype(dtype)), torch.tensor(LABELS))
    assert isinstance(found, torch.Tensor)
    np.testing.assert_allclose(found.numpy(), expected, atol=5000 * np.finfo(dtype).eps * abs(expected).max())


MATRIX = np.array([[3.0, 1, 2], [0, 5, 4], [7, 8, 6.5]])
CALLS = ["f(x)", "f(x[0])", "f(x, axis=0)", "f(x[0], 2)", "f([x, x])", "f(x, x.T)"]
# Their results are arbitrary, are files, or have no value to compare; a real tensor has no `imag`.
LEFT_OUT = ("empty", "save", "imag", "isreal", "einsum_path", "require", "result_type", "common_type")
NUMPY_FUNCTIONS = [
    function
    for module in (np, np.linalg, np.fft)
    for name, function in vars(module).items()
    if isinstance(function, type(np.sum)) and not name.startswith(LEFT_OUT)
]


def as_lists(value):
    return [as_lists(part) for part in value] if isinstance(value, tuple | list) else np.asarray(value).tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS)
def test_numpys_functions(call):
    compared = 0
    for function in NUMPY_FUNCTIONS:
        if call == CALLS[-1] and function.__name__ in ("fix", "isneginf", "isposinf"):  # their `out`
            continue
        try:
            expected = eval(call, {"f": function, "x": MATRIX.copy()})
        except Exception:
            continue
        found = eval(call, {"f": function, "x": torch.tensor(MATRIX)})
        np.testing.assert_equal(as_lists(found), as_lists(expected), function.__name__)
        compared += 1
    assert compared > 40


def test_what_numpy_does_through_a_method_is_a_tensor():
    assert np.squeeze(torch.ones(1, 4, requires_grad=True)).requires_grad


def test_pandas():
    x = torch.tensor(MATRIX)
    pd.testing.assert_frame_equal(pd.DataFrame(x).assign(more=x[0]), pd.DataFrame(MATRIX).assign(more=MATRIX[0]))
    pd.testing.assert_series_equal(pd.Series(x[0]) + x[1], pd.Series(MATRIX[0] + MATRIX[1]))


def test_matplotlib():
    def drawn(x):
        top, bottom = (figure := Figure((2, 2))).subplots(2)
        top.plot(x), top.scatter(x[0], x[1], c=x[2]), top.hist(x[0]), bottom.imshow(x)
        figure.savefig(picture := io.BytesIO(), format="raw")
        return picture.getvalue()

    assert drawn(torch.tensor(MATRIX)) == drawn(MATRIX) != drawn(MATRIX.T)
