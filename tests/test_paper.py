from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

import jaxnorm as jn
from jaxnorm import paper

LINEAR = {"linear": jn.Linear()}


def r2(method, displacement, environment):
    """Eq. 4, worked out here rather than taken from the model."""
    predicted = method.fit(displacement, environment).predict(displacement, environment)
    return r2_score(displacement, predicted, multioutput="raw_values")


def test_sufficiency_gives_table_4():
    numbers = paper.published()
    best = numbers[["r2_gpr", "r2_svr"]].max(axis=1).fillna(numbers["pearson"] ** 2)
    table = paper.sufficiency(numbers["pearson"], numbers["spearman"], best)
    good, poor = ["high"] * 3 + ["sufficient", False], ["low"] * 3 + ["insufficient", False]
    by_gpr = ["low", "low", "high", "sufficient", False]
    damaged = ["high", "high", "low", "insufficient", True]
    assert table.to_numpy().tolist() == [*[good] * 6, poor, good, poor, by_gpr, by_gpr, poor, *[damaged] * 3]
    assert table.index.equals(numbers.index)


def test_sufficiency_of_numbers_and_gaps():
    assert paper.sufficiency(-0.2, -0.7, 0.5).loc[0].tolist() == ["low", "high", "low", "insufficient", True]
    table = paper.sufficiency([0.9, 0.9], 0.9, np.array([np.nan, -2]))
    assert table[["verdict", "possible_damage"]].to_numpy().tolist() == [
        ["unknown", False],
        ["insufficient", True],
    ]
    with pytest.raises(jn.InputError, match="each point"):
        paper.sufficiency([0.1, 0.2], [0.1], 0.5)


@pytest.mark.parametrize(
    ("bridge", "shape"), [("dashengguan", (29, 6)), ("lupu", (38, 2)), ("rainbow", (53, 7))]
)
def test_stand_ins_have_the_published_shape_and_correlation(bridge, shape):
    displacement, environment = paper.stand_in(bridge, seed=3)
    assert displacement.shape == shape
    expected = paper.published().loc[bridge, "pearson"]
    np.testing.assert_allclose(displacement.corrwith(environment["temperature"]), expected)


@pytest.mark.parametrize(
    ("name", "least"), [("Linear", 0.94), ("GPR", 0.94), ("SVR", 0.94), ("PCA", 0.94), ("DAE", 0.97)]
)
def test_every_method_explains_dashengguan(name, least):
    method = getattr(paper, name)()
    assert type(method) is getattr(jn, name)
    assert r2(method, *paper.stand_in("dashengguan")).min() > least


def test_temperature_does_not_explain_rainbow_but_the_autoencoder_does():
    displacement, environment = paper.stand_in("rainbow")
    piers, spans = displacement.filter(like="Pier"), displacement.filter(like="Span")
    assert max(r2(method, piers, environment).max() for method in (paper.Linear(), paper.SVR())) < 0.5
    assert min(r2(paper.DAE(), group, None).min() for group in (piers, spans)) > 0.99


def test_compare_matches_scikit_learn():
    displacement, environment = (frame[:25] for frame in paper.stand_in("dashengguan"))
    methods = {"linear": paper.Linear(), "pca": paper.PCA()}
    table = jn.compare(displacement, environment, paper=True, methods=methods)
    assert list(table) == ["point", "method", "status", "r2", "r2_heldout", "step_kept"]
    assert list(table["point"]) == list(displacement.columns.repeat(2))
    linear, pca = table[::2], table[1::2]
    heldout = cross_val_predict(LinearRegression(), environment, displacement, cv=KFold(5))
    np.testing.assert_allclose(linear["r2"], displacement.corrwith(environment["temperature"]) ** 2)
    np.testing.assert_allclose(
        linear["r2_heldout"], r2_score(displacement, heldout, multioutput="raw_values")
    )
    np.testing.assert_allclose(linear["step_kept"], 1)
    np.testing.assert_allclose(pca["step_kept"], 1 - PCA(1).fit(displacement[:20]).components_[0] ** 2, 1e-6)


@dataclass
class Copy:
    """A user's normalizer, which takes each point for its own environment."""

    def fit(self, displacement, environment=None):
        return self

    def normalize(self, displacement, environment=None):
        return displacement * 0

    def summary(self):
        return pd.DataFrame()


def test_compare_exposes_a_method_that_copies_its_input():
    table = jn.compare(jn.simulate.structure(200, 29).displacement, methods={"copy": Copy()})
    np.testing.assert_allclose(table[["r2", "r2_heldout", "step_kept"]], [[1, 1, 0]] * 200)


def test_compare_does_not_count_settlement_and_isolates_bad_points():
    scene = jn.simulate.structure(6, 29, settlement=20, missing=0.05)
    level = jn.compare(scene.displacement - scene.settlement, scene.environment, methods=LINEAR)
    table = jn.compare(scene.displacement.assign(P5=np.nan, P6=1.0), scene.environment, methods=LINEAR)
    pd.testing.assert_frame_equal(table[:4], level[:4])
    assert list(table["status"][4:]) == ["empty", "constant"]
    assert table.iloc[4:, 3:].isna().all(axis=None)


def test_compare_takes_arrays():
    scene = jn.simulate.structure(6, 29, settlement=20)
    temperature = scene.environment.loc[scene.displacement.index]
    dated = jn.compare(scene.displacement, temperature, methods=LINEAR)
    plain = jn.compare(scene.displacement.to_numpy(), temperature.to_numpy(), methods=LINEAR)
    pd.testing.assert_frame_equal(plain.drop(columns="point"), dated.drop(columns="point"))


@pytest.mark.parametrize(
    ("published", "drivers", "points", "expected"),
    [
        (False, True, 6, "auto linear gpr svr bayesian pca dae"),
        (True, True, 6, "linear gpr svr pca dae"),
        (False, False, 6, "auto pca dae"),
        (True, True, 1, "linear gpr svr"),
    ],
)
def test_compare_runs_the_methods_that_apply(monkeypatch, published, drivers, points, expected):
    for name in expected.split():
        monkeypatch.setattr(
            getattr(jn, name.upper() if len(name) == 3 else name.title()), "fit", lambda *_: Copy()
        )
    scene = jn.simulate.structure(points, 29)
    table = jn.compare(scene.displacement, scene.environment if drivers else None, published)
    assert " ".join(table["method"].unique()) == expected


def test_compare_gives_the_published_autoencoder_a_sample(monkeypatch):
    monkeypatch.setattr(jn.DAE, "fit", lambda *_: Copy())
    monkeypatch.setattr(jn.PCA, "fit", lambda *_: Copy())
    table = jn.compare(jn.simulate.structure(200, 29).displacement, paper=True)
    counts = table.groupby(["method", "status"])["r2"].agg(["size", "count"]).T.to_dict("list")
    assert counts == {("dae", "not_sampled"): [72, 0], ("dae", "ok"): [128, 128], ("pca", "ok"): [200, 200]}


def test_compare_names_what_is_lacking():
    displacement, environment = paper.stand_in("lupu")
    with pytest.raises(jn.InputError, match="15 epochs"):
        jn.compare(displacement, environment[:10])
    with pytest.raises(jn.InputError, match="two points"):
        jn.compare(displacement["Dome"], paper=True)
