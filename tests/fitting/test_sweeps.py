"""Data sets of unequal length give what each would give alone, however they are grouped."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint

import gpu_anneal as ga
from gpu_anneal.fitting import padding
from gpu_anneal.status import Status
from tests.fitting.decays import assert_as_curve_fit, decay, noisy

XS = {name: np.linspace(0, 5, count) for name, count in [("u", 8), ("v", 30), ("w", 7)]}
YS = {name: noisy(x, seed=len(x)) for name, x in XS.items()}


def fit_all(model=decay, ys=YS, **keywords):
    return ga.fit(model, ga.Each(XS, "who"), ga.Each(ys), **{"rng": 1} | keywords)


def assert_each_as_alone(fits, model=decay):
    for name in XS:
        assert_as_curve_fit(fits.cell(name), model, XS[name], YS[name])
        np.testing.assert_array_equal(fits.cell(name).data.y, YS[name])
        np.testing.assert_allclose(fits.cell(name).data.fitted, model(XS[name], *fits.cell(name).x))


@pytest.fixture
def in_groups(monkeypatch):
    """Make "v" a group of its own, after that of "u" and "w"."""
    monkeypatch.setattr(padding, "_FREE_PADDING", 0)


def test_padding_changes_nothing():
    fits = fit_all()
    assert_each_as_alone(fits)
    assert fits.points.tolist() == [8, 30, 7]


@pytest.mark.usefixtures("in_groups")
def test_groups_change_nothing():
    for record in (0, 2):
        fits = fit_all(record=record)
        assert_each_as_alone(fits)
        assert fits.history.length.shape == (3, record)


def test_one_long_data_set_does_not_lengthen_the_others():
    counts = np.random.default_rng(0).integers(5, 200, 10_000)
    counts[[7, 9]] = 1_000_000, 0
    groups = padding.length_groups(counts, can_pad=True)
    assert sorted(np.concatenate(groups)) == [k for k in range(10_000) if k != 9]
    assert len(groups) <= 5
    assert sum(len(group) * counts[group].max() for group in groups) < 1.4 * counts.sum()


def test_a_model_that_mixes_points_is_not_padded():
    def centred(t, a, k, c):
        return decay(t - t.mean() + 2.5, a, k, c)

    assert_each_as_alone(fit_all(centred), centred)


def test_padding_that_only_matters_at_the_answer_is_an_error(monkeypatch):
    monkeypatch.setattr("gpu_anneal.fitting.api._PADDING_TRIALS", 0)
    with pytest.raises(ValueError, match="depends on the other points"):
        fit_all(lambda t, a, c: a * (t - t.mean()) + c, bounds=(-9, 9))


def test_a_frame_is_split_by_its_labels():
    frame = pd.concat(pd.DataFrame({"who": name, "t": XS[name], "y": YS[name]}) for name in XS)
    frame = frame.sort_values("t", kind="stable").assign(dose=5)
    fits = ga.fit(decay, "t", "y", data=frame, by="who", rng=1)
    assert_each_as_alone(fits)
    table = fits.to_dataframe()
    assert (table.index.name, table.index.tolist()) == ("who", ["u", "v", "w"])
    assert table.loc["v", ["k", "stderr.k"]].tolist() == [fits.x[1, 1], fits.stderr[1, 1]]
    assert fits.to_dataframe("data").loc["w", "x.t"].tolist() == XS["w"].tolist()

    frame.loc[0, "who"] = None
    fits = ga.fit(decay, "t", "y", data=frame, by=["dose", "who"], nan_policy="omit", rng=1)
    points = fits.to_dataframe()["points"].to_dict()
    assert points == {"5, u": 7, "5, v": 29, "5, w": 6}


def test_a_data_set_without_points_fails_alone():
    fits = fit_all(ys=YS | {"w": YS["w"] * np.nan}, nan_policy="omit")
    assert fits.success.tolist() == [True, True, False]
    assert np.isnan([fits.x[2], fits.stderr[2]]).all()
    assert fits.to_dataframe().loc["w", "note"] == "no data"


@pytest.mark.usefixtures("in_groups")
def test_groups_combine_with_other_axes():
    limits = ga.Each([(0, 5), (0, 0.5)], "limit")
    method = ga.Adaptive(effort=ga.Each([1, 2], "limit"))
    fits = fit_all(bounds={"k": limits}, method=method, maxtime=1000)
    assert (fits.settings["swept"], fits.settings["maxtime"]) == ({"effort": "limit"}, 1000)
    assert ga.compare(fits)["effort"].tolist() == [1, 1, 1, 2, 2, 2]
    assert fits.to_dataframe().index.names == ["limit", "who"]
    assert fits.on_bound[..., 1].tolist() == [[False] * 3, [True] * 3]
    for name in XS:
        assert_as_curve_fit(fits.cell(0, name), decay, XS[name], YS[name])
        np.testing.assert_array_equal(fits.cell(1, name).data.y, YS[name])


@pytest.mark.parametrize("free_padding", [0, 1000])
def test_a_stopped_fit_resumes(free_padding, tmp_path, monkeypatch):
    monkeypatch.setattr(padding, "_FREE_PADDING", free_padding)
    out, seen = tmp_path / "fits.h5", []
    stopped = fit_all(out=out, callback=lambda found: seen.append(found.x.shape) or True)
    assert seen == [(3, 3)]
    assert (ga.load(out).status == stopped.status).all()
    assert (stopped.status == Status.CALLBACK).all()

    for _ in range(2):
        resumed = fit_all(out=out, resume=True)
        np.testing.assert_array_equal(resumed.x, fit_all().x)
        assert_each_as_alone(ga.load(out))
        assert [path.name for path in tmp_path.iterdir()] == ["fits.h5"]
    with pytest.raises(ValueError, match="Cannot resume"):
        fit_all(ys=YS | {"v": YS["v"] + 1}, out=out, resume=True)
    with pytest.raises(ValueError, match=r"effort .*the seed \(1 there, 2 here\)"):
        fit_all(out=out, resume=True, rng=2, method=ga.Adaptive(effort=2))
    with pytest.raises(FileExistsError):
        fit_all(out=out)


@pytest.mark.usefixtures("in_groups")
def test_a_finished_fit_in_groups_is_not_the_answer_to_another_call(tmp_path):
    out = tmp_path / "fits.h5"
    fits = fit_all(out=out)
    for difference, keywords in {
        "the constraints": {"constraints": LinearConstraint([[1, 0, 0]], 0, 1)},
        "integrality": {"integrality": [True, False, False]},
        "target": {"target": 1e-9},
        "x0": {"p0": [1, 1, 1]},
    }.items():
        with pytest.raises(ValueError, match=f"differs from this one in {difference}"):
            fit_all(out=out, resume=True, **keywords)
    with pytest.raises(ValueError, match="Cannot resume"):
        ga.fit(decay, XS["u"], YS["u"], out=out, resume=True)
    np.testing.assert_array_equal(fit_all(out=out, resume=True).x, fits.x)


@pytest.mark.usefixtures("in_groups")
def test_an_interrupt_carries_all_cells(tmp_path):
    def interrupt(found):
        if np.isfinite(found.fun[1]):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        fit_all(callback=interrupt, out=tmp_path / "fits.h5")
    for result in (caught.value.result, ga.load(tmp_path / "fits.h5")):
        assert result.success.tolist() == [True, False, True]
        assert result.status[1] == Status.INTERRUPTED
