"""Remove thermal movement from displacement series, and find what changed.

Names load on first use, so that importing the package does not import JAX.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Auto": "normalizers.auto",
    "Bayesian": "normalizers.bayesian",
    "DAE": "normalizers.dae",
    "GPR": "normalizers.gpr",
    "Linear": "normalizers.linear",
    "PCA": "normalizers.pca",
    "SVR": "normalizers.svr",
    "FittedNormalizer": "normalizers.protocol",
    "Normalizer": "normalizers.protocol",
    "correlate": "correlation",
    "kendall": "correlation",
    "mic": "correlation",
    "pearson": "correlation",
    "spearman": "correlation",
    "read_displacement": "io",
    "read_environment": "io",
    "analyze": "analysis.run",
    "monitor": "analysis.run",
    "compare": "analysis.comparison",
    "Result": "analysis.result",
    "load": "analysis.storage",
    "save": "analysis.storage",
    "InputError": "errors",
}
_MODULES = {"charts": "monitoring.charts", "paper": "paper", "plot": "plot", "simulate": "simulate"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
