"""Settings for the whole test suite."""

import shutil

import pytest

from gpu_anneal.backends import gpu_status


def pytest_runtest_setup(item):
    """Tests asked for by `-m gpu` must not skip, and so seem to pass, on a machine with a card."""
    asked_for = item.get_closest_marker("gpu") and "gpu" in item.config.option.markexpr
    if asked_for and shutil.which("nvidia-smi") and not (status := gpu_status()).works:
        pytest.fail(f"The GPU is unusable: {status.detail}. {status.remedy}", pytrace=False)
