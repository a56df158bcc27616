"""In a chain of stages, each is fitted to what the one before leaves."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxnorm.core.arrays import Arrays
from jaxnorm.core.conditions import Conditions
from jaxnorm.normalizers.base import BlockNormalizer, Units
from jaxnorm.normalizers.stage import Fitter, Predictor, Stage

States = tuple[Arrays, ...]  # some points' state in each stage


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chain:
    """A chain holds the state that a normalizer's points share."""

    stages: tuple[Stage, ...]
    sample_states: States  # in every stage but the last, to hand the sample on to the next

    @classmethod
    def learn(
        cls, normalizer: BlockNormalizer, conditions: Conditions, sample: np.ndarray, dated: bool
    ) -> "Chain":
        """Learn each stage from the sampled points' values at the fitted epochs."""
        stages: list[Stage] = []
        states: list[Arrays] = []
        for step in normalizer.stages():
            if stages and sample.shape[1]:
                states.append(stages[-1].fitter(conditions, sample)(sample, np.arange(sample.shape[1])))
                sample = stages[-1].predictor(conditions, sample)(states[-1], sample, subtract=True)
            stages.append(Stage.learn(step, conditions, sample, dated))
        return cls(tuple(stages), tuple(states))

    def finished(self) -> "Chain":
        """Return a copy without the state that only fitting needs."""
        return Chain(tuple(stage.finished() for stage in self.stages), self.sample_states)

    def fitter(self, conditions: Conditions, sample: np.ndarray) -> "ChainFitter":
        """Prepare to fit any points at the epochs that the chain was learned on."""
        samples, predictors = self._samples(conditions, sample)
        fitters = [stage.fitter(conditions, own) for stage, own in zip(self.stages, samples, strict=True)]
        return ChainFitter(fitters, predictors)

    def predictor(self, conditions: Conditions, sample: np.ndarray) -> "ChainPredictor":
        """Prepare to predict any fitted points at these epochs, where the sample has these values."""
        samples, predictors = self._samples(conditions, sample)
        return ChainPredictor([*predictors, self.stages[-1].predictor(conditions, samples[-1])])

    def _samples(
        self, conditions: Conditions, sample: np.ndarray
    ) -> tuple[list[np.ndarray], list[Predictor]]:
        """Return the sample as each stage sees it, and the predictors of all stages but the last."""
        samples, predictors = [sample], []
        for number, stage in enumerate(self.stages[:-1]):
            predictors.append(stage.predictor(conditions, sample))
            if sample.shape[1]:
                sample = predictors[-1](self.sample_states[number], sample, subtract=True)
            samples.append(sample)
        return samples, predictors


@dataclass(frozen=True)
class ChainFitter:
    """This fits points to every stage."""

    fitters: list[Fitter]
    predictors: list[Predictor]

    def __call__(self, values: np.ndarray, slot: np.ndarray) -> States:
        states = [self.fitters[0](values, slot)]
        for predictor, fitter in zip(self.predictors, self.fitters[1:], strict=True):
            values = predictor(states[-1], values, subtract=True)
            states.append(fitter(values, slot))
        return tuple(states)


@dataclass(frozen=True)
class ChainPredictor:
    """This predicts fitted points through every stage."""

    predictors: list[Predictor]

    def remainders(self, states: States, values: np.ndarray) -> list[np.ndarray]:
        """Return what is left of the values after each stage."""
        left = [values]
        for predictor, state in zip(self.predictors, states, strict=False):
            left.append(predictor(state, left[-1], subtract=True))
        return left[1:]

    def normalize(self, states: States, values: np.ndarray) -> np.ndarray:
        """Return what is left after all stages."""
        return self.remainders(states, values)[-1]

    def predict(self, states: States, values: np.ndarray) -> np.ndarray:
        """Return the sum of the stages' predictions, which exists in gaps too."""
        total = self.predictors[0](states[0], values)
        for predictor, state in zip(self.predictors[1:], states[1:], strict=False):
            total = total + predictor(state, values - total)
        return total


def describe(stages: tuple[Stage, ...], states: States, units: Units) -> dict[str, Any]:
    """Return the summary of stages in series. Each explains a share of what the one before left."""
    columns = stages[0].describe(states[0], units)
    for stage, state in zip(stages[1:], states[1:], strict=True):
        later = stage.describe(state, units)
        scores = {name: 1 - (1 - columns[name]) * (1 - later[name]) for name in ("r2", "r2_heldout")}
        columns = columns | {name: later[name] for name in later if name not in columns} | scores
    return columns
