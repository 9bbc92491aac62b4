import pytest

from rtensor import _C


@pytest.fixture
def queue_everything():
    """Small calls are queued too, as only large ones are otherwise."""
    usual = _C._set_queue_threshold(1)
    yield
    _C._set_queue_threshold(usual)
