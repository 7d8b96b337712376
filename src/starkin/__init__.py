"""Find the stars that were born together, from Gaia's astrometry or a survey's chemistry."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from starkin.api.fetch import fetch as fetch
    from starkin.api.kernels import dbscan as dbscan
    from starkin.api.kernels import kmeans as kmeans
    from starkin.api.score import score as score
    from starkin.api.search import search as search
    from starkin.api.siblings import siblings as siblings
    from starkin.api.simulate import simulate as simulate
    from starkin.api.tag import tag as tag
    from starkin.core.errors import InputError as InputError
    from starkin.experiments.demo import demo as demo
    from starkin.experiments.forecast import forecast as forecast
    from starkin.experiments.inject import inject as inject
    from starkin.experiments.load import load as load
    from starkin.experiments.reproduce import reproduce as reproduce

# Imported on first use, so that `starkin --help` loads no science.
_HOMES = {
    "InputError": "core.errors",
    "dbscan": "api.kernels",
    "demo": "experiments.demo",
    "fetch": "api.fetch",
    "forecast": "experiments.forecast",
    "reproduce": "experiments.reproduce",
    "inject": "experiments.inject",
    "kmeans": "api.kernels",
    "load": "experiments.load",
    "score": "api.score",
    "search": "api.search",
    "siblings": "api.siblings",
    "simulate": "api.simulate",
    "tag": "api.tag",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'starkin' has no attribute {name!r}")
    return getattr(import_module(f"starkin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
