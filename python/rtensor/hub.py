"""A cache of downloaded weights, and the models that a folder offers in its `hubconf.py`."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import re
import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import rtensor
from rtensor.serialization._devices import MapLocation
from rtensor.serialization._replacing import replacing

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([a-f0-9]+)\.")
_TIMEOUT_SECONDS = 120
_Path = str | os.PathLike[str]
_Names = list[str]
_chosen_dir: str | None = None


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.environ.get("TORCH_HOME") or os.path.join(cache, "torch"))


def get_dir() -> str:
    """The cache: what `set_dir` was given, or else `hub` in `$TORCH_HOME`, by default `~/.cache/torch`."""
    return _chosen_dir or os.path.join(_get_torch_home(), "hub")


def set_dir(d: _Path) -> None:
    """Choose the folder of the cache."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


class tqdm:
    """Shows a count on a terminal. Libraries import it from here, in place of the package of that name."""

    def __init__(
        self, total: float | None = None, disable: bool = False, unit: str = "", unit_scale: bool = False
    ) -> None:
        self.total, self.n, self.disable = total, 0.0, disable or not sys.stderr.isatty()
        self._divisor, self._unit = 1e6 if unit_scale else 1.0, "M" * unit_scale + unit

    def update(self, n: float = 1) -> None:
        self.n += n
        if not self.disable:
            whole = f" of {self.total / self._divisor:.0f}" if self.total and self.total > 0 else ""
            print(f"\r{self.n / self._divisor:.0f}{whole} {self._unit}", end="", file=sys.stderr)

    def __enter__(self) -> tqdm:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.disable:
            print(file=sys.stderr)


def _check_hash(digest: str, prefix: str | None, what: object) -> None:
    if prefix is not None and not digest.startswith(prefix.lower()):
        raise RuntimeError(f"hub: invalid hash value of {what}: expected one that starts with {prefix}, got {digest}")


def download_url_to_file(url: str, dst: _Path, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Fetch `url`. `dst` changes only if all of it arrives and its SHA-256 starts with `hash_prefix`.

    With `progress`, a terminal shows how much has arrived.
    """
    request = urllib.request.Request(url, headers={"User-Agent": "rtensor.hub"})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        size, count, digest = int(response.headers.get("Content-Length", -1)), 0, hashlib.sha256()
        with replacing(os.path.expanduser(dst)) as file, tqdm(size, not progress, "B", True) as bar:
            try:
                while chunk := response.read(1 << 20):
                    count += file.write(chunk)
                    digest.update(chunk)
                    bar.update(len(chunk))
            except (TimeoutError, ConnectionError) as error:
                raise RuntimeError(f"hub: expected all of {url}, got {count} bytes and then {error!r}") from error
            if count < size:
                raise RuntimeError(f"hub: expected {size} bytes of {url}, got {count}")
            _check_hash(digest.hexdigest(), hash_prefix, url)


def load_state_dict_from_url(
    url: str,
    model_dir: _Path | None = None,
    map_location: MapLocation = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """`load` a file, which is downloaded unless `model_dir`, by default `checkpoints` in the cache, has its name.

    Args:
        check_hash: The name must be like `resnet-f37072fd.pth`, and the file's SHA-256 must start with those digits.
        file_name: By default, the last part of the URL's path.
        weights_only: If False, the file can run any code.
    """
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"load_state_dict_from_url: expected a URL that ends in a file's name, got {url!r}")
    digits = HASH_REGEX.findall(name) if check_hash else []
    if check_hash and not digits:
        raise ValueError(f"load_state_dict_from_url: expected a name with a hash to check, got {name!r}")
    path, prefix = Path(model_dir or Path(get_dir(), "checkpoints")).expanduser() / name, digits[-1] if digits else None
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        download_url_to_file(url, path, prefix, progress)
    elif prefix:
        with path.open("rb") as file:
            _check_hash(hashlib.file_digest(file, "sha256").hexdigest(), prefix, path)
    return rtensor.load(path, map_location, weights_only=weights_only)


@contextmanager
def _entry_points(folder: _Path, source: str = "local") -> Iterator[dict[str, Callable[..., Any]]]:
    """While it lasts, the folder's modules can be imported."""
    path = Path(folder).expanduser().absolute() / "hubconf.py"
    if source.lower() != "local" or not path.is_file():
        raise ValueError(
            f"hub: expected source='local' and a folder with a hubconf.py, got {source!r} and {os.fspath(folder)!r}; "
            "clone a repository to use it"
        )
    sys.path.insert(0, str(path.parent))
    try:
        spec: Any = importlib.util.spec_from_file_location("hubconf", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        if missing := [name for name in getattr(module, "dependencies", ()) if not importlib.util.find_spec(name)]:
            raise RuntimeError(f"hub: expected the dependencies of {path}, got none of {missing}")
        yield {name: item for name, item in sorted(vars(module).items()) if callable(item) and name[0] != "_"}
    finally:
        sys.path.remove(str(path.parent))


def _choose(entries: dict[str, Callable[..., Any]], model: str) -> Callable[..., Any]:
    if model not in entries:
        raise RuntimeError(f"hub: expected one of the models {[*entries]}, got {model!r}")
    return entries[model]


def load(
    repo_or_dir: _Path,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: object = None,
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Run a folder's `hubconf.py`, and call its function `model`. `source` must be "local".

    The other options concern only repositories that are fetched, as in PyTorch.
    """
    with _entry_points(repo_or_dir, source) as entries:
        return _choose(entries, model)(*args, **kwargs)


def list(github: _Path) -> _Names:
    """Run a local folder's `hubconf.py`, and name its models."""
    with _entry_points(github) as entries:
        return [*entries]


def help(github: _Path, model: str) -> str | None:
    """Run a local folder's `hubconf.py`, and return the docstring of one model."""
    with _entry_points(github) as entries:
        return _choose(entries, model).__doc__
