"""Whatever the arguments, a call gives a result or an exception, and the process goes on."""

import signal
import sys

import pytest

import rtensor as torch
from processes import output_of, python

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")


@needs_linux
def test_every_overload_survives_arguments_that_do_not_fit():
    process = python("import ill_fitting; exit(ill_fitting.main(1))")
    assert process.returncode == 0, process.stdout + process.stderr
    assert int(process.stdout.split()[0]) > 3000


def nested(depth):
    value = 1.0
    for _ in range(depth):
        value = [value]
    return value


def test_the_limits_themselves_are_admitted():
    assert torch.tensor(nested(64)).sum().item() == 1
    assert torch.zeros(1, dtype=torch.bool).expand(2**63 - 1).numel() == 2**63 - 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torch.tensor(nested(65)), "64"),
        (lambda: torch.tensor(nested(100_000)), "64"),
        (lambda: torch.ones([1] * 64).unsqueeze(0), "64"),
        (lambda: torch.ones(1).expand(2**32, 2**32), "expected"),
        (lambda: torch.ones(1).expand(2**40).unbind(), "at most 67108864 pieces"),
        (lambda: torch.empty(2**55), "allocat"),
    ],
)
def test_a_call_past_a_limit_is_refused(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()


CHAIN = "y = x = torch.eye(64, 64, requires_grad=True)\nfor _ in range(20_000): y = y @ x"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs interval timers")
@pytest.mark.parametrize(
    ("setup", "call"),
    [
        (CHAIN, "y.sum().backward()"),
        ("rnn, x = torch.nn.GRU(1, 1024).requires_grad_(False), torch.ones(10_000, 1)", "rnn(x)"),
        ("x = torch.ones(1_000_000)", "x.diff(n=999_999)"),
    ],
    ids=["backward", "recurrence", "diff"],
)
def test_ctrl_c_stops_a_long_call_part_way(setup, call):
    """Python runs a pending handler only once, however many signals came, so the tenth run is inside the call."""
    program = f"""
import itertools, signal, rtensor as torch
{setup}
runs = itertools.count(1)
signal.signal(signal.SIGVTALRM, lambda *_: next(runs) == 10 and signal.default_int_handler(*_))
signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
try:
    {call}
except KeyboardInterrupt:
    print("stopped", x.grad, torch.is_grad_enabled())
finally:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
"""
    assert output_of(program) == "stopped None True"


def test_an_out_that_cannot_require_grad_is_not_written():
    with pytest.raises(RuntimeError, match="eye: expected a floating-point"):
        torch.eye(2, out=(out := torch.tensor([7])), requires_grad=True)
    assert out.tolist() == [7]
