import multiprocessing

import pytest


@pytest.fixture(autouse=True)
def forking_by_default():
    """Many datasets here are lambdas. From Python 3.14, workers get theirs by pickle unless they are forked."""
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)
