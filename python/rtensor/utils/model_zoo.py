"""The older name of `hub.load_state_dict_from_url`."""

from rtensor.hub import load_state_dict_from_url as load_url
from rtensor.hub import tqdm as tqdm

__all__ = ["load_url"]
