"""The helpers of linear algebra and sequences, and the probes of the binding, which have only mangled names."""

import pytest

import rtensor as torch
from rtensor import linalg, native
from rtensor.testing import assert_close

A = torch.tensor([[1.0, 2], [3, 4]])
LENGTHS = torch.tensor([2, 0, 3])


def test_factorisation_helpers_agree_with_the_public_functions():
    assert_close(native._det_lu_based_helper_t(A), (linalg.det(A), *linalg.lu_factor(A)))
    assert_close(native._linalg_qr_helper_ts(A[:, :1], "complete"), tuple(linalg.qr(A[:, :1], "complete")))
    assert_close(tuple(native._linalg_svd_t(A[:1])), tuple(linalg.svd(A[:1], full_matrices=False)))
    assert_close(tuple(native._linalg_svd_tbb(A, True, False)), (torch.empty(0), linalg.svdvals(A), torch.empty(0)))
    assert_close(native.linalg_pinv_tdd(A, 1.0, 0.0), linalg.pinv(A, rtol=0.5))
    assert native.linalg_matrix_rank_tdd(A, 1.0, 0.0).item() == 1


def test_det_backward_helper_gives_the_cofactors():
    det, packed, swaps = native._det_lu_based_helper_t(A)
    found = native._det_lu_based_helper_backward_helper_ttttt(torch.tensor(2.0), det, A, packed, swaps)
    assert_close(found, torch.tensor([[8.0, -6], [-4, 2]]))
    with pytest.raises(RuntimeError, match="expected shape"):
        native._det_lu_based_helper_backward_helper_ttttt(torch.ones(2), det, A, packed, swaps)


def test_inv_helper_works_in_place():
    batch, infos = torch.stack([A, torch.ones(2, 2)]), torch.full((2, 2), 7, dtype=torch.int32)
    with pytest.raises(RuntimeError):
        native._linalg_inv_out_helper__ttt(batch, infos[0], infos)
    assert torch.equal(batch[0], A)
    assert native._linalg_inv_out_helper__ttt(batch, *infos) is batch
    assert_close(batch[0], linalg.inv(A))
    assert infos.tolist() == [[0, 2], [0, 2]]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_segment_reduce_backward_agrees_with_autograd(reduce):
    data, grad = torch.tensor([1.0, 1, 3, 2, 3], requires_grad=True), torch.tensor([2.0, 5, -6])
    output = torch.segment_reduce(data, reduce, lengths=LENGTHS)
    (expected,) = torch.autograd.grad(output, data, grad)
    assert_close(native._segment_reduce_backward_tttst(grad, output, data, reduce, LENGTHS), expected)


@pytest.mark.parametrize("lengths", [[2, 2], [6, -1], [2**62] * 4 + [5], [[5]], [2.5, 2.5]])
def test_segment_lengths_must_cover_the_rows(lengths):
    with pytest.raises(RuntimeError, match="lengths"):
        torch.segment_reduce(torch.ones(5), "sum", lengths=torch.tensor(lengths))


def test_pad_sequence():
    short, long = torch.tensor([1.0], requires_grad=True), torch.tensor([2.0, 3])
    assert native.pad_sequence_l([short, long]).tolist() == [[1, 2], [0, 3]]
    padded = native.pad_sequence_lbds([short, long], True, 9.0, "left")
    assert padded.tolist() == [[9, 1], [2, 3]]
    assert torch.autograd.grad(padded, short, A)[0].tolist() == [2]
    for sequences in ([], [short, A]):
        with pytest.raises(RuntimeError, match="expected"):
            native.pad_sequence_l(sequences)


def test_unflatten_gives_views_that_undo_flatten():
    tensors = [A.T, torch.empty(0, 3), torch.tensor(5.0)]
    flat = native.flatten_dense_tensors_l(tensors)
    assert flat.tolist() == [1, 3, 2, 4, 5]
    views = native.unflatten_dense_tensors_tl(flat, tensors)
    flat.neg_()
    assert_close(list(views), [-x for x in tensors])
    with pytest.raises(RuntimeError):
        native.unflatten_dense_tensors_tl(flat[1:], tensors)


def test_optional_lists():
    integers, floats = torch.tensor([1, 2], dtype=torch.int32), A[0]
    assert native._test_optional_intlist_tl(integers, [10, 20]).tolist() == [11, 22]
    assert native._test_optional_filled_intlist_tl(integers, 10).tolist() == [11, 12]
    assert native._test_optional_floatlist_ta(floats, [0.5, 0.25]).tolist() == [1.5, 2.25]
    assert native._test_optional_floatlist_ta(floats, None).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="at most 1 elements"):
        native._test_optional_intlist_tl(integers, [10])


def test_defaults_and_ambiguous_overloads():
    assert native._test_serialization_subcmul_tt(A, A[0]).tolist() == [[0, 0], [2, 2]]
    assert native._test_serialization_subcmul_tts(A, A[0], 2).tolist() == [[-1, -2], [1, 0]]
    assert torch.equal(native._test_string_default_t(A), native._test_string_default_ts(A, "\"'\\"))
    assert native._test_ambiguous_defaults_t(A).item() == native._test_ambiguous_defaults_tll(A, 1, 1).item() == 1
    assert native._test_ambiguous_defaults_tls(A, 2, "2").item() == 2
    for refused in (lambda: native._test_string_default_ts(A, ""), lambda: native._test_ambiguous_defaults_tl(A, 3)):
        with pytest.raises(RuntimeError, match="expected"):
            refused()


def test_a_backward_step_can_warn():
    x = torch.tensor(2.0, requires_grad=True)
    y = native._test_warn_in_autograd_t(x)
    with pytest.warns(UserWarning, match="backward"):
        y.backward()
    assert x.grad.item() == 1
