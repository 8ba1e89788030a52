"""Files of each format version, as their releases wrote them.

Never rewrite the files in tests/data: they stand for those that users keep.
"""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import gpu_anneal as ga
from gpu_anneal.results.reading import load_summary
from tests.results.example_results import assert_same_result
from tests.runs import limit_batches

DATA = Path(__file__).parents[1] / "data"
CENTRES = ga.Each([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], "centre")


def bowl(x, centre):
    return ((x - centre) ** 2).sum()


def assert_holds_all_of(path, result, cells=...):
    """Each dataset of the file, but for those of the summary and the checkpoint, is in `result`."""
    loaded = result.groups()
    with h5py.File(path) as file:
        groups = {name for name in file if isinstance(file[name], h5py.Group)}
        for name in groups - {"minima", "state"}:
            arrays = {array.name: array for array in loaded[name]}
            for key, dataset in file[name].items():
                if not dataset.is_scale:
                    stored = dataset.asstr()[()] if key == "message" else dataset[()]
                    found = (
                        arrays[key].values[cells] if arrays[key].is_swept else arrays[key].values
                    )
                    unpadded = found[tuple(map(slice, np.shape(stored)))]
                    np.testing.assert_array_equal(unpadded, stored, err_msg=f"{name}/{key}")


@pytest.mark.parametrize("path", sorted(DATA.glob("*.h5")), ids=lambda path: path.stem)
def test_a_file_opens_whole_and_saves_again(path, tmp_path):
    result = ga.load(path)
    parts = sorted(DATA.glob(f"{path.name}.parts/*.h5"))
    for part in parts:
        assert_holds_all_of(part, result, ga.load(part).axes[0].values)
    if not parts:
        assert_holds_all_of(path, result)
    result.save(tmp_path / "again.h5")
    assert_same_result(ga.load(tmp_path / "again.h5"), result)
    assert len(ga.compare(path, target=0.5)) == np.size(result.fun)


@pytest.mark.parametrize("name", ["version-1.h5", "version-1-sweep.h5"])
def test_the_fields_of_version_1_keep_their_meaning(name):
    result = ga.load(DATA / name)
    if "sweep" in name:
        assert (result.axes[0].name, result.axes[0].values.tolist()) == ("cooling", [0.5, 0.9])
        result = result.cell(1)
    else:
        assert (result.seed, load_summary(DATA / name)[1].total) == (2**100, 8)
        assert result.surface.fun[:, 0] == pytest.approx((result.surface.rows - 0.25) ** 2)
    assert (result.names[0], result.status, result.nit) == ("a", ga.Status.STEPS_DONE, 20)
    assert result.fun == pytest.approx(result.minima().fun[0])
    for points in (result, result.chains, result.history):
        assert points.fun == pytest.approx(((points.x - 0.25) ** 2).sum(axis=-1), nan_ok=True)


def test_the_fields_of_version_2_keep_their_meaning():
    sweep, fit = (ga.load(DATA / f"version-2-{name}.h5") for name in ("sweep", "fit"))
    assert (sweep.objective, sweep.settings["swept"]) == ("bowl", {"schedule": "schedule"})
    assert sweep.attainment.ranks.tolist() == [[*range(1, 9)]] * 2
    at_same_step = np.isin(sweep.progress.step[0], sweep.attainment.step[0])
    np.testing.assert_array_equal(
        sweep.attainment.fun[..., 0], sweep.progress.best[:, at_same_step]
    )
    assert fit.cell("u").params == pytest.approx({"a": 1.05, "b": 1.96}, abs=0.02)


@pytest.mark.parametrize("batch_bytes", [2**26, 3000])
@pytest.mark.parametrize(("name", "centre"), [("unfinished", 0.25), ("killed", CENTRES)])
def test_an_unfinished_run_of_version_1_goes_on(name, centre, batch_bytes, tmp_path, monkeypatch):
    limit_batches(monkeypatch, batch_bytes)
    out = Path(shutil.copytree(DATA, tmp_path / "data")) / f"version-1-{name}.h5"
    before, bounds = ga.load(out), {"a": (-1, 1), "b": (0, 2)}
    keywords = {"method": ga.Classic(steps=200), "record": 0, "out": out, "resume": True}
    with pytest.warns(UserWarning, match="0.1.0 began .* from the best points"):
        ga.minimize(bowl, bounds, (centre,), **keywords)
    after = ga.load(out)
    assert np.all(after.success)
    assert np.all(after.fun <= np.nan_to_num(before.fun, nan=np.inf))
    assert np.all(after.nfev >= before.nfev)
    assert (after.objective, out.with_suffix(".h5.parts").exists()) == ("bowl", False)
