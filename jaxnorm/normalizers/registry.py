"""The one list of built-in methods. It imports a method, and with it JAX, only when that is asked for."""

from importlib import import_module
from typing import Any

from jaxnorm.errors import InputError

# Each method's name, which is also its module's, and its class. Model files record the name.
METHODS = {
    "auto": "Auto",
    "linear": "Linear",
    "gpr": "GPR",
    "svr": "SVR",
    "bayesian": "Bayesian",
    "pca": "PCA",
    "dae": "DAE",
}


def method_class(name: str) -> Any:
    """Return the class of the built-in method with this name."""
    return getattr(import_module(f"jaxnorm.normalizers.{name}"), METHODS[name])


def method_name(normalizer: Any) -> str | None:
    """Return the name of a built-in normalizer, or None for any other object, even of a subclass."""
    kind = type(normalizer)
    for name, class_name in METHODS.items():
        if kind.__name__ == class_name and kind is method_class(name):
            return name
    return None


def as_normalizer(method: Any) -> Any:
    """Return the built-in normalizer with this name, or `method` itself if it is an unfitted normalizer."""
    if isinstance(method, str) and (name := method.strip().lower()) in METHODS:
        return method_class(name)()
    if isinstance(method, type) or not hasattr(method, "fit") or hasattr(method, "labels"):
        raise InputError(
            f"Unknown method {method!r}. Choose {', '.join(METHODS)}, or pass an unfitted Normalizer."
        )
    return method
