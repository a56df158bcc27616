"""What a fitted Gaussian process offers beyond the protocol."""

from functools import partial
from statistics import NormalDist
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from tinygp import GaussianProcess, transforms

from jaxnorm.core.arrays import Array, Arrays
from jaxnorm.core.blocks import map_blocks, take_points
from jaxnorm.core.record import as_record, positions
from jaxnorm.core.status import Status
from jaxnorm.errors import InputError
from jaxnorm.normalizers.fitted import Fitted
from jaxnorm.normalizers.gpr.kernels import KernelShape, build
from jaxnorm.normalizers.gpr.model import GPR
from jaxnorm.normalizers.gpr.posterior import variance


class FittedGPR(Fitted):
    """A fitted `GPR`, with predictive intervals and each point's tinygp process."""

    def predict_interval(
        self, displacement: Any = None, environment: Any = None, level: float = 0.95
    ) -> tuple[Any, Any]:
        """Return the bounds around `predict` that hold this share of observations, less their trend."""
        if not 0 < level < 1:
            raise InputError(f"The level must be between 0 and 1, not {level}.")
        middle = as_record(self.predict(displacement, environment))
        record = self.blank(environment) if displacement is None else as_record(displacement)
        stage, margin = self.stages[0], np.zeros(())
        if not stage.unfit:
            which = positions(self.labels.points, record, self.labels.named_points, "points")
            drivers = (self.conditions(record, environment).drivers - stage.center) / stage.scale
            width = stage.normalizer.width(len(drivers) + len(self.time), len(which))
            spread = map_blocks(partial(self._spread, drivers), take_points(self.states[0], which), width)
            margin = NormalDist().inv_cdf(0.5 + level / 2) * spread
        return middle.like(middle.values - margin), middle.like(middle.values + margin)

    def gaussian_process(self, point: Any) -> GaussianProcess:
        """Return one point's prior in the data's own units, at the fitted epochs where it was observed.

        Its inputs are (epochs, drivers). With a trend, it is the process of y - velocity (t - mean t), the
        mean being over the fitted epochs. Make and use it under `jax.enable_x64(True)`.

        Example:
            >>> with jax.enable_x64(True):
            ...     model.gaussian_process("P1").log_probability(displacement["P1"].dropna().to_numpy())
        """
        if point not in self.labels.points:
            raise InputError(f"The model does not know the point {point!r}.")
        stage, state = self.stages[0], take_points(self.states[0], self.labels.points.get_loc(point))
        if state["status"] != Status.OK:
            raise InputError(f"The point {point!r} has no model: {Status(state['status']).name.lower()}.")
        member = cast(GPR, stage.normalizer).family.members[state["kind"]]
        unit = build(member, state["length"], state["alpha"])
        kernel = transforms.Transform(lambda x: (x - stage.center) / stage.scale, unit)
        noise = (state["noise"] * state["scale"]) ** 2
        inputs = stage.center + stage.scale * stage.shared["drivers"][self._mask(state) > 0]
        mean = state["center"] + state["scale"] * state["mean"]
        return GaussianProcess(kernel * (noise / state["ratio"]), jnp.asarray(inputs), diag=noise, mean=mean)

    def _mask(self, state: Arrays) -> np.ndarray:
        return np.unpackbits(state["observed"], 0, len(self.stages[0].shared["time"])).astype(float)

    def _spread(self, drivers: np.ndarray, state: Arrays) -> Array:
        shared, normalizer = self.stages[0].shared, cast(GPR, self.stages[0].normalizer)
        points = (
            KernelShape(state["kind"], state["length"], state["alpha"]),
            state["ratio"],
            self._mask(state).T,
        )
        fitted = shared["inducing_points"], shared["drivers"], normalizer.terms(shared["time"])
        relative = np.asarray(variance(normalizer.family, *fitted, drivers, points))
        return np.sqrt(relative) * state["noise"] * state["scale"]
