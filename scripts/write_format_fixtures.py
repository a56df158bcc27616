"""Save a small simulated model of each kind in the current file format, for later releases' tests to open.

Run it once for each new format. A format's folder is never written again.
"""

from pathlib import Path

import pandas as pd

import jaxnorm as jn
from jaxnorm.normalizers.registry import METHODS, as_normalizer
from jaxnorm.storage import FORMAT

folder = Path(__file__).parents[1] / "tests" / "fixtures" / f"format-{FORMAT}"
folder.mkdir(parents=True)
scene = jn.simulate.structure(5, 60, shared_effects=1, noise=0.7).with_step(12, 50, "P2")
displacement = scene.displacement.round(1)
environment = scene.environment.loc[displacement.index].round(1)
displacement.join(environment).to_csv(folder / "record.csv")
jn.save(
    jn.analyze(displacement[:40], environment[:40], baseline_until=displacement.index[39]).model,
    folder / "analysis.jaxnorm",
)
normalized = {}
for name in METHODS:
    model = as_normalizer(name).fit(displacement[:40], environment[:40])
    jn.save(model, folder / f"{name}.jaxnorm")
    normalized[name] = model.normalize(displacement, environment)["P2"]
pd.DataFrame(normalized).round(6).to_csv(folder / "normalized.csv", index=False)
