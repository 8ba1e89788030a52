"""Reads a file of NIST's Statistical Reference Datasets for nonlinear regression."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpu_anneal.problem.formula import parse_formula


class Reference(NamedTuple):
    model: Callable[..., Any]  # of a row for each predictor, and then the parameters
    x: np.ndarray
    y: np.ndarray
    names: list[str]
    values: np.ndarray
    deviations: np.ndarray
    periods: list[int]  # the parameters that are periods, if x has only whole numbers

    def without_aliases(self, values: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, ...]:
        """Replace each period by the longest that gives the same wave at whole numbers."""
        frequencies, longest = 1 / values[self.periods], values.copy()
        longest[self.periods] = 1 / (frequencies - np.rint(frequencies))
        return longest, errors * (longest / values) ** 2


def read(path: Path) -> Reference:
    header, data = path.read_text().rsplit("Data:", 1)
    (response, *predictors), *rows = (line.split() for line in data.splitlines() if line.strip())
    y, *x = np.array(rows, float).T
    certified = np.array(re.findall(r"(b\d+) =\s+\S+\s+\S+\s+(\S+)\s+(\S+)", header))
    names, values, deviations = certified[:, 0].tolist(), *certified[:, 1:].T.astype(float)

    model_text = header[header.index("Model:") :].replace("arctan", "atan")
    equation = re.search(r"(\S*y\S*)\s+=(.*?)\+\s*e\s*\n", model_text, re.DOTALL)
    left, right = (side.translate(str.maketrans("[]", "()")) for side in equation.groups())
    formula = parse_formula(right, predictors + names)

    def model(x: Any, *b: Any) -> Any:
        return formula([*x, *b])

    periods = [
        k for k, name in enumerate(names) if f"2*pi*x/{name}" in right and not np.any(np.mod(x, 1))
    ]
    measured = parse_formula(left, [response])([y])
    return Reference(model, np.array(x), measured, names, values, deviations, periods)
