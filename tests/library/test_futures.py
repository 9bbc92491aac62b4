"""Results that another thread provides."""

import threading

import pytest

from rtensor.futures import Future, collect_all, wait_all


def test_a_value_crosses_threads_and_is_set_once():
    future = Future()
    with pytest.raises(RuntimeError, match="expected a future that is done"):
        future.value()
    threading.Thread(target=future.set_result, args=[3]).start()
    assert future.wait() == future.value() == 3 and future.done()
    for setter in future.set_result, future.set_exception:
        with pytest.raises(RuntimeError, match="expected a future that is not done"):
            setter(KeyError())
    assert future.value() == 3


def test_a_chain_passes_on_values_and_exceptions():
    first, seen = Future(), []
    doubled = first.then(lambda done: done.value() * 2)
    failed = doubled.then(lambda done: {}[done.value()]).then(Future.value)
    first.add_done_callback(seen.append)
    assert not doubled.done()
    first.set_result(4)
    assert doubled.value() == 8 and seen == [first] and first.then(Future.value).value() == 4
    with pytest.raises(KeyError, match="8"):
        failed.wait()


def test_collecting_waits_for_all_and_keeps_their_order():
    futures = [Future(), Future()]
    collected = collect_all(futures)
    futures[1].set_result("b")
    assert not collected.done()
    futures[0].set_result("a")
    assert collected.value() == futures and wait_all(futures) == ["a", "b"] and wait_all([]) == []
    (failed := Future()).set_exception(KeyError())
    with pytest.raises(KeyError):
        wait_all([*futures, failed])
