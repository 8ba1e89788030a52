"""The HDF5 file: what goes in comes out, for us and for other readers."""

import shutil
import subprocess
import tracemalloc

import h5py
import numpy as np
import pytest
import xarray

from gpu_anneal.results.file_format import State
from gpu_anneal.results.reading import FileFormatError, load, load_state, load_summary
from gpu_anneal.results.records import Axis
from gpu_anneal.results.writing import write_result
from gpu_anneal.status import Status
from tests.results.example_results import GRID, ODD_NAMES, assert_same_result, example, result_at

ODD_AXES = [
    Axis("temperature", np.array([1.0, 2.0])),
    Axis("a/b", np.array(["온도", "=cmd"])),
    Axis("flag", np.array([True])),
]
RESULTS = {
    "plain": example(seed=2**200, maximize=True),
    "one variable": example(n=1, chains=1),
    "odd names": example(n=6, names=ODD_NAMES, message="온도\nsecond line"),
    "nothing recorded": example(recorded=0, surface=None, traced=False),
    "constrained": example(chains=2, maxcv=0.5, chain_maxcv=np.array([0.5, 1.0])),
    "no finite value": result_at([[0.0]], [np.nan], status=Status.NO_FINITE_VALUE),
    "sweep": example(axes=GRID, message=[["a", "bc"]] * 3, status=[[3, 11]] * 3),
    "odd axes": example(axes=ODD_AXES, recorded=0),
}
STATE = State(
    {
        "x": np.eye(3, dtype=np.float32),
        "ring/active": np.array([True, False, True]),
        "counter": np.array(2**63 + 1, dtype=np.uint64),
        "none": np.empty((0, 3)),
    },
    {"round": 3, "best": float("inf"), "key": 2**100, "nested": {"a": [None, "온도"]}},
)


@pytest.fixture(params=RESULTS)
def checkpoint(request, tmp_path):
    write_result(tmp_path / "run.h5", RESULTS[request.param], STATE)
    return tmp_path / "run.h5", RESULTS[request.param]


@pytest.fixture
def saved(tmp_path):
    example().save(tmp_path / "run.h5")
    return tmp_path / "run.h5"


def test_round_trip(checkpoint):
    path, result = checkpoint
    assert_same_result(load(path), result)
    state = load_state(path)
    assert (state.meta, state.arrays.keys()) == (STATE.meta, STATE.arrays.keys())
    for name, array in STATE.arrays.items():
        np.testing.assert_array_equal(state.arrays[name], array, strict=True)


@pytest.mark.filterwarnings("error")
def test_xarray_sees_named_dimensions(checkpoint):
    path, result = checkpoint
    with xarray.open_datatree(path) as tree:
        x = tree["chains/x"]
        assert x.dims[len(result.axes) :] == ("chain", "variable")
        assert tuple(x["variable"].values) == result.names
        assert [x[name].long_name for name in x.dims[:-2]] == [axis.name for axis in result.axes]
        assert np.array_equal(x, result.chains.x)
        assert tree["best/success"].dtype == bool


@pytest.mark.skipif(not shutil.which("h5dump"), reason="needs h5dump, from hdf5-tools")
def test_h5dump_reads_all_of_it(checkpoint):
    dump = subprocess.run(["h5dump", checkpoint[0]], capture_output=True, check=True)
    assert b'"gpu-anneal"' in dump.stdout
    assert not dump.stderr


def test_sweep_axes_select_by_value(tmp_path):
    RESULTS["sweep"].save(tmp_path / "run.h5")
    with xarray.open_datatree(tmp_path / "run.h5") as tree:
        assert tree["best/fun"].sel(cooling=0.99, steps=10) == RESULTS["sweep"].fun[2, 0]


def test_a_saved_result_has_no_state(saved):
    assert load_state(saved) is None


def test_summary_reads_no_large_array(tmp_path):
    result = example(n=10, chains=50_000)
    result.save(tmp_path / "run.h5")
    tracemalloc.start()
    light, minima = load_summary(tmp_path / "run.h5")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < result.chains.fun.nbytes
    assert (light.fun, light.hit_rate()) == (result.fun, result.hit_rate())
    assert np.array_equal(minima.x, result.minima(limit=10).x)


@pytest.mark.parametrize("kept", [0, 5, 100, 10_000, -1])
def test_truncated_file(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(FileFormatError, match="truncated"):
        load(saved)


def test_foreign_files(tmp_path):
    path = tmp_path / "other.h5"
    path.write_text("x,y\n1,2\n")
    with pytest.raises(FileFormatError, match="not HDF5"):
        load(path)
    h5py.File(path, "w").close()
    with pytest.raises(FileFormatError, match="HDF5, but not a gpu-anneal file"):
        load(path)


def test_newer_and_damaged_files(saved):
    with h5py.File(saved, "r+") as file:
        del file["chains/fun"]
    with pytest.raises(FileFormatError, match="damaged"):
        load(saved)
    with h5py.File(saved, "r+") as file:
        file.attrs["format_version"] += 1
    with pytest.raises(FileFormatError, match=r"newer.*upgrade"):
        load(saved)
