"""An output file is whole at every moment, and has one writer."""

import errno
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import pytest
import xarray

import gpu_anneal as ga
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.reading import load
from gpu_anneal.results.writing import write_result
from tests.results.example_results import example

ROOT = Path(__file__).parents[2]

ENDLESS_WRITER = """
import sys
from tests.results.example_results import example
from gpu_anneal.results.output import claim_output
from gpu_anneal.results.writing import write_result

result = example(chains=20_000, status=0)
with claim_output(sys.argv[1], overwrite=True) as path:
    write_result(path, result)
    print(flush=True)
    while True:
        write_result(path, result)
"""


@pytest.fixture
def path(tmp_path):
    example(seed=1).save(tmp_path / "run.h5")
    return tmp_path / "run.h5"


def test_existing_file_is_kept_unless_asked(path):
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite"):
        example(seed=2).save(path)
    with claim_output(path, resume=True):
        assert path.read_bytes() == before
    example(seed=2).save(path, overwrite=True)
    assert load(path).seed == 2
    assert os.listdir(path.parent) == ["run.h5"]


def test_path_must_be_a_file_in_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="create the folder"):
        example().save(tmp_path / "missing" / "run.h5")
    with pytest.raises(OSError, match="is a folder"):
        example().save(tmp_path, overwrite=True)


def test_refusing_a_writer_leaves_the_first_its_lock(path):
    with claim_output(path, overwrite=True):
        for _ in range(2):
            with pytest.raises(BlockingIOError, match="Another run"):
                example().save(path, overwrite=True)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace an open file")
def test_reader_keeps_a_whole_file_while_it_is_replaced(path):
    with h5py.File(path) as reader:
        example(seed=2, chains=7).save(path, overwrite=True)
        assert (reader.attrs["seed"], len(reader["chains/fun"][()])) == ("1", 50)
        assert load(path).seed == 2


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot replace an open file")
@pytest.mark.parametrize(
    "opened",
    [h5py.File, partial(h5py.File, mode="r+"), xarray.open_datatree],
    ids=["h5py", "h5py for writing", "xarray"],
)
def test_a_file_that_is_open_in_this_process_loads_and_resumes(tmp_path, opened):
    path = tmp_path / "run.h5"
    run = partial(
        ga.minimize, lambda x: x @ x, [(0, 1)], method="classic", chains=8, fuse=False, out=path
    )
    stopped = run(maxfun=400)
    with opened(path):
        assert load(path).nfev == stopped.nfev
        assert run(resume=True).nfev > stopped.nfev


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_file_system_without_locks(path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    example(seed=2).save(path, overwrite=True)
    with claim_output(path, overwrite=True):
        for _ in range(2):
            with pytest.raises(BlockingIOError, match=r"killed, delete .*\.run\.h5\."):
                example(seed=3).save(path, overwrite=True)
    assert load(path).seed == 2
    assert os.listdir(path.parent) == ["run.h5"]


def test_hdf5_takes_no_locks_of_its_own(path):
    """Its calls cannot be mocked from Python, but they would fail on files that are locked."""
    fcntl = pytest.importorskip("fcntl")
    with path.open() as old, path.with_name(".run.h5.tmp").open("w") as new:
        for file in (old, new):
            fcntl.flock(file, fcntl.LOCK_EX)
        assert load(path).seed == 1
        write_result(path, example(seed=2))
    assert load(path).seed == 2


def test_killed_writer_leaves_a_whole_file_and_no_lock(path):
    command = [sys.executable, "-c", ENDLESS_WRITER, path]
    temporary = path.with_name(".run.h5.tmp")
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as writer:
        try:
            assert writer.stdout.readline()
            with pytest.raises(BlockingIOError):
                example().save(path, overwrite=True)
            while not temporary.exists() and writer.poll() is None:
                time.sleep(0.001)
        finally:
            writer.kill()
    assert len(load(path).chains.fun) == 20_000
    with claim_output(path, resume=True):
        pass
    assert os.listdir(path.parent) == ["run.h5"]


@contextmanager
def disk_that_fills_at(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [0, 3000, 20_000, 200_000])
def test_full_disk_keeps_the_old_file(path, size):
    with pytest.raises(OSError, match="Cannot write") as caught, disk_that_fills_at(size):
        example(chains=5000).save(path, overwrite=True)
    assert caught.value.errno == errno.EFBIG
    assert load(path).seed == 1
    assert os.listdir(path.parent) == ["run.h5"]
