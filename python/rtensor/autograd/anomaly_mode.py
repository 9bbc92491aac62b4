"""Finding the backward step that first gives NaN."""

from rtensor import _C, _switches

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class set_detect_anomaly:
    """Make backward passes fail at the first gradient that holds NaN: from now on, or for the length of a block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._switch(mode, check_nan)

    def _switch(self, mode: bool, check_nan: bool) -> None:
        self._before = _C.is_anomaly_enabled(), _switches.is_anomaly_check_nan_enabled()
        _switches.set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switches.set_anomaly_enabled(*self._before)


class detect_anomaly(set_detect_anomaly):
    """Make backward passes inside this block fail at the first gradient that holds NaN."""

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        self._switch(True, self._check_nan)
