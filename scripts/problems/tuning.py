"""Small tuning tasks, whose values come in steps or with noise: what a cross-validation gives.

Each takes three settings and returns a loss. The data are simulated from fixed seeds.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

FOLDS = 3


class Tuning(NamedTuple):
    loss: Callable[[np.ndarray], float]
    bounds: list[tuple[float, float]]


@cache
def _rings() -> tuple[np.ndarray, np.ndarray]:
    """Points with labels of 1 or -1 that follow rings in two features. Two more are mere noise."""
    rng = np.random.default_rng(1)
    features = rng.normal(size=(180, 4))
    signal = np.cos(2.5 * np.hypot(features[:, 0], features[:, 1]))
    return features, np.sign(signal + 0.25 * rng.normal(size=len(features)))


def _folds(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of the training and the test rows."""
    for fold in range(FOLDS):
        is_test = np.arange(count) % FOLDS == fold
        yield ~is_test, is_test


def _squared_distances(noise_weight: float) -> np.ndarray:
    points = _rings()[0] * [1, 1, noise_weight, noise_weight]
    return ((points[:, None] - points) ** 2).sum(axis=2)


def kernel_classifier(settings: np.ndarray) -> float:
    """The error rate of kernel ridge classification, by the logarithms of its settings."""
    ridge, sharpness, noise_weight = 10.0**settings
    labels, kernel = _rings()[1], np.exp(-sharpness * _squared_distances(noise_weight))
    errors = 0
    for train, test in _folds(len(labels)):
        system = kernel[train][:, train] + ridge * np.eye(train.sum())
        predicted = kernel[test][:, train] @ np.linalg.solve(system, labels[train])
        errors += np.sum(predicted * labels[test] <= 0)
    return errors / len(labels)


def neighbours(settings: np.ndarray) -> float:
    """The squared error of a vote among the nearest points, weighted by a power of the distance."""
    count, power, noise_weight = settings
    labels, distances = _rings()[1], np.sqrt(_squared_distances(noise_weight))
    error = 0.0
    for train, test in _folds(len(labels)):
        between = distances[test][:, train]
        nearest = between.argsort(axis=1)[:, : round(count)]
        weights = np.take_along_axis(between, nearest, axis=1) ** -power
        votes = (weights * labels[train][nearest]).sum(axis=1) / weights.sum(axis=1)
        error += np.sum((votes - labels[test]) ** 2)
    return error / len(labels)


def small_network(settings: np.ndarray) -> float:
    """The test loss of one hidden layer after a short training, whose start the settings seed."""
    rate, momentum, decay = 10 ** settings[0], settings[1], 10 ** settings[2]
    (features, labels), rng = _rings(), np.random.default_rng(settings.view(np.uint32))
    inputs = np.column_stack([features[:, :2], np.ones(len(labels))])
    train, test = next(_folds(len(labels)))
    weights = [rng.normal(size=(3, 24)), 0.1 * rng.normal(size=24)]
    speeds = [np.zeros_like(layer) for layer in weights]
    with np.errstate(all="ignore"):
        for _ in range(100):
            hidden = np.tanh(inputs[train] @ weights[0])
            errors = (hidden @ weights[1] - labels[train]) / train.sum()
            slopes = (
                inputs[train].T @ (np.outer(errors, weights[1]) * (1 - hidden**2)),
                errors @ hidden,
            )
            for layer, speed, slope in zip(weights, speeds, slopes, strict=True):
                speed[...] = momentum * speed - rate * (slope + decay * layer)
                layer += speed
        loss = np.mean((np.tanh(inputs[test] @ weights[0]) @ weights[1] - labels[test]) ** 2)
    return float(np.fmin(loss, 10.0))


def inventory(settings: np.ndarray) -> float:
    """The daily cost of a shop with a level to reorder at, one to fill to, and one to rush at."""
    reorder, fill, rush = settings.round()
    demands = np.random.default_rng(2).poisson(8, 300).tolist()
    stock, arrivals, cost = 40.0, [0.0] * 4, 0.0
    for demand in demands:
        stock += arrivals.pop(0) - demand
        order = max(fill - stock - sum(arrivals), 0) * (stock + sum(arrivals) < reorder)
        rushed = max(rush - stock, 0)
        arrivals.append(order)
        stock += rushed
        cost += 60 * (order > 0) + 6 * rushed + 0.4 * max(stock, 0) + 9 * max(-stock, 0)
    return cost / len(demands)


def controller(settings: np.ndarray) -> float:
    """The time for which a delayed heater is off its mark, by the logarithms of its PID gains."""
    proportional, integral, derivative = 10.0**settings
    heater = room = total = last_error = loss = 0.0
    pipe = [0.0] * 6
    for noise in np.random.default_rng(3).normal(0, 0.005, 300).tolist():
        error = 1 - room + noise
        total += error
        drive = proportional * error + integral * total + derivative * (error - last_error)
        pipe.append(min(max(drive, 0), 3))
        heater += 0.2 * (pipe.pop(0) - heater)
        room += 0.05 * (heater - room)
        loss += (abs(1 - room) > 0.03) + abs(1 - room)
        last_error = error
    return loss


TASKS = {
    "kernel_classifier": Tuning(kernel_classifier, [(-6, 3), (-4, 3), (-2, 1)]),
    "neighbours": Tuning(neighbours, [(1, 60), (0, 6), (0, 2)]),
    "small_network": Tuning(small_network, [(-4, 0.5), (0, 0.99), (-6, 0)]),
    "inventory": Tuning(inventory, [(0, 150), (0, 300), (-40, 40)]),
    "controller": Tuning(controller, [(-2, 2), (-4, 0), (-2, 3)]),
}
