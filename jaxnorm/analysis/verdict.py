"""Do the sensors explain the movement? A verdict for each point, with its reason."""

from typing import Any

import numpy as np
import pandas as pd

from jaxnorm.normalizers.chain import States

SUFFICIENT_R2 = 0.7
# Of what the drivers leave, the share that the other points have to predict for a shared effect to be named.
SHARED_SHARE = 0.25
RESPONSE_R2 = 0.1


def sufficiency(auto: States, failed: np.ndarray, drivers: bool, company: bool) -> dict[str, pd.Categorical]:
    """`verdict` and `reason`, from Auto's held-out scores. `company` is whether shared effects can show."""
    by_drivers, by_others = auto[0]["r2_heldout"], auto[1]["r2_heldout"]
    thermal, error = auto[0]["estimates"][0], auto[0]["errors"][0]
    # The first check that holds decides.
    checks: list[tuple[Any, str, str]] = [
        (failed, "unknown", "The point could not be fitted."),
        (not drivers, "unknown", "No drivers were given."),
        (by_drivers >= SUFFICIENT_R2, "sufficient", "The drivers predict the movement at held-out epochs."),
        (by_others >= SHARED_SHARE, "insufficient", "An unmeasured effect is shared with other points."),
        (
            (by_drivers < RESPONSE_R2) & (np.abs(thermal) < 3 * error),
            "insufficient",
            "No thermal response was found.",
        ),
        (company, "insufficient", "The point follows the drivers, but its own noise is too large."),
        (True, "insufficient", "The point follows the drivers, but noise or another effect is too large."),
    ]
    first = np.argmax([np.broadcast_to(holds, failed.shape) for holds, _, _ in checks], axis=0)
    _, verdicts, reasons = zip(*checks, strict=True)
    return {"verdict": pd.Categorical(verdicts)[first], "reason": pd.Categorical(reasons)[first]}
