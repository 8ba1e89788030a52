"""The sampler for Ocean, under dimod's own checks."""

import unittest

import pytest

pytest.importorskip("dimod")

import dimod
import dimod.testing

from gpu_anneal.dimod import AnnealingSampler


@dimod.testing.load_sampler_bqm_tests(AnnealingSampler)
class TestSmallModels(unittest.TestCase):
    def test_interface(self):
        dimod.testing.assert_sampler_api(AnnealingSampler())


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_it_finds_the_ground_state(vartype):
    bqm = dimod.generators.gnp_random_bqm(list("abcdefghijklmn"), 0.5, vartype, random_state=0)
    bqm.add_linear_from((variable, -1.5) for variable in bqm.variables)
    found = AnnealingSampler().sample(bqm, num_reads=3, seed=0)
    assert found.info["success"]
    assert len(found) == 3
    assert found.first.sample == dimod.ExactSolver().sample(bqm).first.sample


def test_reads_starts_and_the_keywords_of_other_samplers():
    bqm = dimod.BQM({"b": 1, "a": 1, "c": -1}, {}, 0, "SPIN")
    start = dimod.SampleSet.from_samples({"a": 1, "b": 0, "c": 0}, "BINARY", 0)
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="num_sweeps"):
        found = AnnealingSampler().sample(bqm, initial_states=start, maxfun=1, num_sweeps=5)
    assert found.first.sample == {"a": 1, "b": -1, "c": -1}
    assert len(AnnealingSampler().sample(bqm, num_reads=40)) == 40
