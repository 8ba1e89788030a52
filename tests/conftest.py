"""Settings for the whole test suite."""

import gc
import shutil

import pytest

from gpu_anneal.backends import gpu_status

# A worker holds the graphs of many tests, which the collector would scan again and again.
gc.set_threshold(100_000)


@pytest.fixture
def gpu_preferred(monkeypatch):
    """Make `device="auto"` choose a working GPU even for a tiny problem."""
    monkeypatch.setattr("gpu_anneal.engine.devices.GPU_START_SECONDS", -1e9)


@pytest.fixture
def single_precision_preferred(monkeypatch):
    """Make the default method use its rough stages on a CPU even for a tiny problem."""
    monkeypatch.setattr("gpu_anneal.methods.adaptive.traced_budget._ROUGH_COMPILE_SECONDS", 0.0)


@pytest.fixture(autouse=True)
def forecasts_for_a_plain_cpu(monkeypatch):
    """Make the choice of device the same on every machine that runs the tests."""
    monkeypatch.setattr("gpu_anneal.engine.devices.has_wide_vectors", lambda: False)


def pytest_runtest_setup(item):
    """Tests asked for by `-m gpu` must not skip, and so seem to pass, on a machine with a card."""
    asked_for = item.get_closest_marker("gpu") and "gpu" in item.config.option.markexpr
    if asked_for and shutil.which("nvidia-smi") and not (status := gpu_status()).works:
        pytest.fail(f"The GPU is unusable: {status.detail}. {status.remedy}", pytrace=False)
