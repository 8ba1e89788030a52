"""A run that is stopped in any way continues from its file to the bits of an unbroken one."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import gpu_anneal as ga
from gpu_anneal import Status
from gpu_anneal.cli import program
from gpu_anneal.engine import checkpoint
from gpu_anneal.results.parts import part_files
from gpu_anneal.results.reading import load_state
from tests.results.test_file_safety import ROOT, disk_that_fills_at
from tests.runs import (
    SHIFTS,
    after,
    assert_same_bits,
    classic,
    limit_batches,
    rastrigin,
    search,
    sweep,
)
from tests.support import using

black_box = partial(search, trace=False, chains=5, maxfun=900)


class Crash(BaseException):
    """Ends a run without giving it a chance to save, as a kill would."""


def crash():
    raise Crash


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A process that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.h5"


@pytest.fixture
def eager(monkeypatch):
    """A checkpoint after every launch."""
    for name in ("FIRST_SECONDS", "LONGEST_GAP_SECONDS", "GAP_PER_COST"):
        monkeypatch.setattr(checkpoint, name, 0)


@pytest.mark.parametrize("run", [search, classic, sweep, black_box])
def test_a_crashed_run_resumes_with_the_seed_and_chains_of_its_file(run, out, eager, monkeypatch):
    with pytest.raises(Crash):
        run(out=out, resume=True, callback=after(3, crash))
    monkeypatch.undo()
    assert np.all(ga.load(out).status == Status.RUNNING)
    resumed = run(out=out, resume=True, rng=None, chains=None)
    assert_same_bits(run(), resumed)
    assert_same_bits(resumed, ga.load(out))
    assert os.listdir(out.parent) == ["run.h5"]


def test_a_run_in_single_precision_resumes_before_and_during_its_finish(out):
    run, samples = partial(search, dtype="float32", maxfun=None), []
    unbroken = run(callback=samples.append)
    for stop in (3, len(samples) - 1):
        assert run(out=out, overwrite=True, callback=after(stop)).status == Status.CALLBACK
        assert_same_bits(unbroken, run(out=out, resume=True))


@pytest.mark.parametrize("batch_bytes", [2**26, 500_000])
def test_more_maxfun_continues(batch_bytes, out, monkeypatch):
    limit_batches(monkeypatch, batch_bytes)
    run = partial(classic, args=ga.Each(SHIFTS))
    stopped = run(out=out, maxfun=9000)
    assert (stopped.status == Status.MAXFUN).all()
    assert_same_bits(stopped, run(out=out, resume=True, maxfun=9000))
    assert_same_bits(run(), run(out=out, resume=True))


def test_cells_that_maxfun_stopped_at_different_steps_continue(out):
    stopped = sweep(out=out, maxfun=9000)
    assert len(set(stopped.progress.step.max(axis=1))) > 1
    assert_same_bits(sweep(), sweep(out=out, resume=True))


def test_maxtime_counts_the_whole_run(out):
    stopped = classic(10**5, out=out, maxtime=1e-4)
    assert stopped.status == Status.MAXTIME
    assert_same_bits(stopped, classic(10**5, out=out, resume=True, maxtime=1e-4))
    assert_same_bits(classic(10**5), classic(10**5, out=out, resume=True, maxtime=1e4))


def test_a_finished_run_has_no_state_and_is_returned_unchanged(out):
    finished = classic(out=out, rng=2**100)
    before = out.read_bytes()
    again = classic(out=out, resume=True, rng=None, callback=after(1, crash))
    assert_same_bits(finished, again)
    assert (again.seed, again.seconds) == (2**100, finished.seconds)
    assert out.read_bytes() == before
    assert not load_state(out).arrays


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"func": lambda x, shift: (x - shift).sum()}, "in the objective"),
        ({"args": (0.25,)}, r"in args\[0\]"),
        ({"bounds": [(-5, 5.5), (-5, 6)]}, "in the bounds"),
        ({"x0": [0, 0]}, "in x0"),
        ({"steps": 1501}, r"in steps \(1500 there, 1501 here\)"),
        ({"method": "adaptive"}, "in method"),
        ({"rng": 2}, r"in the seed \(1 there, 2 here\)"),
        ({"chains": 23}, "in chains"),
        ({"dtype": "float32"}, "in dtype"),
        ({"trace": False}, "in traced"),
    ],
)
def test_another_run_is_refused_by_name(change, named, out):
    classic(out=out, callback=after(2))
    before = out.read_bytes()
    with pytest.raises(ValueError, match=named):
        classic(out=out, resume=True, **change)
    assert out.read_bytes() == before


@pytest.mark.parametrize("trace", [True, False])
def test_changed_closed_over_data_are_refused(trace, out):
    centre = np.array([0.5, 1.0])
    run = partial(classic, 5, func=lambda x: rastrigin(x, centre), args=(), trace=trace, out=out)
    run(fuse=False)
    centre[1] = 2
    with pytest.raises(ValueError, match="data"):
        run(resume=True)


def test_a_changed_constraint_of_a_black_box_is_refused_though_the_best_point_meets_it(out):
    def run(limit, **keywords):
        constraint = {"type": "ineq", "fun": lambda x: limit - x[0]}
        return black_box(constraints=constraint, out=out, resume=True, **keywords)

    run(4.0)
    with pytest.raises(ValueError, match="the constraints' values"):
        run(4.5)
    assert run(4.0, maxfun=1800).nfev > 900


def test_data_in_a_dict_are_compared_but_a_log_is_not(out):
    def logged(x, given):
        given["log"].append(x)
        return rastrigin(x, 0.5) + (x[0] > 5.49) * given["far"].sum()

    given = {"log": [], "far": np.ones(3)}
    run = partial(black_box, func=logged, args=(given,), out=out, resume=True)
    run(maxfun=400)
    assert run().nfev > 400
    given["far"][1] = 2
    with pytest.raises(ValueError, match=r"in args\[0\]\['far'\]"):
        run()


def test_changed_data_of_a_middle_cell_are_refused(out):
    shifts = SHIFTS.copy()
    keywords = {"func": lambda x, k: rastrigin(x, shifts[k]), "args": ga.Each(range(7))}
    run = partial(black_box, maxfun=100, out=out, resume=True, **keywords)
    run()
    shifts[3] += 0.1
    with pytest.raises(ValueError, match="in cell 3"):
        run()


@pytest.mark.parametrize(
    ("name", "made_with"),
    [
        ("move", lambda k: lambda x, reach, temperature, rng: x + k * rng.normal(0, reach)),
        ("schedule", lambda k: lambda temperature, initial, count, cooling: k * temperature),
    ],
)
def test_a_changed_move_or_schedule_is_refused(name, made_with, out):
    def run(k):
        method = ga.Classic(steps=5, **{name: made_with(k)})
        return classic(method=method, fuse=False, out=out, resume=True)

    assert_same_bits(run(0.5), run(0.5))
    with pytest.raises(ValueError, match=f"in the {name}"):
        run(0.25)


@pytest.mark.parametrize("batch_bytes", [2**26, 500_000])
def test_a_run_of_another_release_goes_on_from_its_best_points(batch_bytes, out, monkeypatch):
    limit_batches(monkeypatch, batch_bytes)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "__version__", "0.0.1")
        stopped = sweep(out=out, maxfun=9000)
    with pytest.raises(ValueError, match="the objective or its data"):
        sweep(func=lambda x, shift: rastrigin(x, -shift), out=out, resume=True)
    with pytest.warns(UserWarning, match="from the best points"):
        resumed = sweep(out=out, resume=True, maxfun=9100)
    np.testing.assert_array_equal(resumed.history.x[:, 0, 0], stopped.x)
    assert ((stopped.nfev < resumed.nfev) & (resumed.nfev <= 9100)).all()


def test_a_noisy_black_box_resumes_with_a_warning(out):
    rng = np.random.default_rng(0)
    run = partial(black_box, func=lambda x, shift: rastrigin(x, shift) + rng.random(), out=out)
    stopped = run(callback=after(2))
    with pytest.warns(UserWarning, match="noisy"):
        assert run(resume=True).nfev > stopped.nfev


def test_a_saved_result_cannot_be_resumed(out):
    classic().save(out)
    with pytest.raises(ValueError, match="saved from a result"):
        classic(out=out, resume=True)


def test_a_checkpoint_moves_from_gpu_to_cpu_and_back(out):
    run = partial(classic, 20, chains=70, out=out, resume=True)
    with using("cuda-host"):
        backends = [
            run(device=device, maxfun=maxfun).backend
            for device, maxfun in (("gpu", 700), ("cpu", 1200), ("gpu", None))
        ]
    assert backends == ["cuda", "native", "cuda"]
    moved, unbroken = ga.load(out), classic(20, chains=70)
    np.testing.assert_allclose(moved.chains.last_x, unbroken.chains.last_x, atol=1e-9)
    np.testing.assert_array_equal(moved.history.step, unbroken.history.step)


def test_ctrl_c_saves_and_carries_the_result(out):
    with pytest.raises(KeyboardInterrupt) as caught:
        search(out=out, callback=after(3, interrupt))
    assert caught.value.result.status == Status.INTERRUPTED
    assert_same_bits(caught.value.result, ga.load(out))
    assert_same_bits(search(), search(out=out, resume=True))


@pytest.mark.parametrize("calls", [2, 333])
def test_ctrl_c_in_the_middle_of_a_step_loses_nothing(calls, out):
    press = after(calls, interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        black_box(func=lambda x, shift: press(x) or rastrigin(x, shift), out=out)
    assert caught.value.result.nfev < calls
    assert_same_bits(black_box(), black_box(out=out, resume=True))


def test_an_error_in_the_objective_carries_and_saves_the_result(out):
    fail = after(500, lambda: {}["absent"])
    with pytest.raises(KeyError) as caught:
        black_box(func=lambda x, shift: fail(x) or rastrigin(x, shift), out=out)
    assert "x = [" in caught.value.__notes__[0]
    result = caught.value.result
    assert (result.status, result.success) == (Status.FAILED, False)
    assert 480 < result.nfev < 500
    assert result.fun == rastrigin(result.x, 0.5)
    assert_same_bits(result, ga.load(out))
    assert_same_bits(black_box(), black_box(out=out, resume=True))


def test_an_error_before_anything_is_found_spares_the_file_to_overwrite(out):
    classic(out=out)
    before = out.read_bytes()
    with pytest.raises(KeyError):
        black_box(func=lambda x, shift: {}["absent"], out=out, overwrite=True)
    assert out.read_bytes() == before


def test_a_limit_continues_a_run_that_spent_its_default_budget(out):
    run = partial(search, method=ga.Adaptive(effort=1e-5), target=-1, out=out, resume=True)
    spent = run(maxfun=None)
    assert spent.status == Status.BUDGET_SPENT
    assert_same_bits(spent, run(maxfun=None))
    longer = run(maxfun=4 * spent.nfev)
    assert longer.status == Status.MAXFUN
    assert_same_bits(longer, run(maxfun=4 * spent.nfev, out=None, resume=False))


def test_a_full_disk_carries_the_result_and_keeps_the_last_checkpoint(out, eager):
    with ExitStack() as stack:
        fill = after(3, lambda: stack.enter_context(disk_that_fills_at(1000)))
        with pytest.raises(OSError, match="Cannot write") as caught:
            classic(out=out, callback=fill)
    assert caught.value.errno == errno.EFBIG
    assert caught.value.result.status == Status.FAILED
    assert 0 < ga.load(out).nfev < caught.value.result.nfev


def test_a_bad_path_is_refused_before_the_objective_is_called(out):
    out.write_text("precious")
    for path, error in ((out, FileExistsError), (out.parent / "no" / "run.h5", FileNotFoundError)):
        with pytest.raises(error):
            search(func=lambda x, shift: crash(), out=path)
    with pytest.raises(ValueError, match="not HDF5"):
        search(out=out, resume=True)
    assert out.read_text() == "precious"


def test_a_reader_keeps_its_checkpoint_and_a_second_writer_is_refused(out, eager):
    with ExitStack() as stack:
        readers = []

        def intrude():
            readers.append(stack.enter_context(h5py.File(out)))
            with pytest.raises(BlockingIOError):
                classic(out=out, resume=True)

        finished = classic(3, out=out, callback=after(2, intrude))
        assert readers[0].attrs["status"] == "running"
        assert readers[0]["best/nfev"][()] < finished.nfev == ga.load(out).nfev


def test_finished_batches_are_neither_rewritten_nor_redone(out, eager, monkeypatch):
    limit_batches(monkeypatch, 400_000)  # two cells
    run = partial(classic, 3, args=ga.Each(SHIFTS))
    with pytest.raises(Crash):
        run(out=out, callback=after(10, crash))
    partial_result, unbroken = ga.load(out), run()
    assert partial_result.success.tolist() == [True] * 4 + [False] * 3
    np.testing.assert_array_equal(partial_result.chains.x[:4], unbroken.chains.x[:4])
    shown = CliRunner().invoke(program, ["show", str(out)])
    assert shown.exit_code == 0
    assert "running" in shown.output

    files, samples = [out, *part_files(out)[:2]], []
    before = [file.stat().st_mtime_ns for file in files]

    def check(intermediate):
        samples.append(intermediate)
        assert [file.stat().st_mtime_ns for file in files] == before

    assert_same_bits(unbroken, run(out=out, resume=True, callback=check))
    assert len(samples) == 4 * 4 - 9
    assert os.listdir(out.parent) == ["run.h5"]


def test_overwriting_drops_the_parts_of_the_old_run(out, eager, monkeypatch):
    limit_batches(monkeypatch, 500_000)
    for run, calls in ((sweep, 3), (search, 2)):
        with pytest.raises(Crash):
            run(out=out, overwrite=True, callback=after(calls, crash))
    assert os.listdir(out.parent) == ["run.h5"]


@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
def test_killed_processes_resume_to_the_same_bits():
    command = [sys.executable, ROOT / "scripts" / "kill_test.py", "--kills", "3"]
    outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
