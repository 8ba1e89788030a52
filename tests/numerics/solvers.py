"""The table of loops and solvers."""

import math
from functools import partial

import numpy as np
from scipy import integrate, optimize
from scipy.integrate import odeint, quad, solve_ivp

from .table import Routine

TIMES = np.linspace(0, 4, 7)
TIGHT = {"rtol": 1e-8, "atol": 1e-9}
# Differences of SciPy's own solutions show their error, divided by the step.
STIFF = partial(Routine, error=1e-6, slope_error=2e-3)


def predation(t, y, a, b):
    return [a * y[0] - y[0] * y[1], y[0] * y[1] - b * y[1] + 0.1 * np.sin(t)]


def explicit(x, method, **options):
    start, args = [x[2], 1], tuple(x[:2])
    return solve_ivp(predation, (0, 4), start, method, TIMES, args=args, **options).y


def robertson(x, method):
    def rates(t, y):
        first, second, third = 0.04 * x[0] * y[0], 3e7 * x[1] * y[1] ** 2, 1e4 * y[1] * y[2]
        return [third - first, first - second - third, second]

    solution = solve_ivp(rates, (0, 9), [1, 0, 0], method, [0.1, 1, 9], **TIGHT)
    return solution.y * [[1], [1e4], [1]]


def stiff_forcing(x):
    """Steps of any length end in the right place, which says nothing of the times between."""
    times = np.linspace(0, 4, 15)
    return odeint(lambda y, t: -1e7 * (y - np.cos(x[0] * t)), 1.0, times, **TIGHT)


def backwards(x):
    span, times = (3, -x[1]), [2.5, 1, 0]
    return solve_ivp(lambda t, y: x[0] * np.cos(y + t), span, [1], t_eval=times, **TIGHT).y


def last_point(x):
    solution = solve_ivp(predation, (x[0] - 1, 2 + x[1]), [1, 2], args=(1, x[2]), **TIGHT)
    return [*solution.y[:, -1], solution.t[-1], solution.y[1][-1], solution.y.T[0, 1]]


def dense_output(x):
    solution = solve_ivp(predation, (0, 4), [1, 2], args=x, dense_output=True, **TIGHT)
    return [*solution.sol([3, 0.5, 2])[0], *solution.sol(x[0])]


def between_steps(x):
    solution = solve_ivp(predation, (0, 4), [1, 2], args=x, max_step=0.05)
    return np.interp([3, -1, 0.5, 2, 5], solution.t, solution.y[1])


def rabi(x):
    hamiltonian = np.array([[x[0], x[1] - 1j], [x[1] + 1j, -x[0]]])
    y = solve_ivp(lambda t, y: -1j * hamiltonian @ y, (0, 4), [1 + 0j, 0], t_eval=TIMES, **TIGHT).y
    return [y.real, abs(y) ** 2]


def diffusion(x, size, method):
    def rates(t, y):
        change = -x[1] * y**2
        change[1:] += x[0] * (y[:-1] - y[1:])
        change[:-1] += x[0] * (y[1:] - y[:-1])
        return change

    return solve_ivp(rates, (0, 0.2), np.linspace(0, 1, size), method, [0.1, 0.2], **TIGHT).y


def bounce(x):
    def ground(t, y):
        return y[0]

    def apex(t, y):
        return y[1]

    def rates(t, y):
        return y[1], -9.81 - 0.1 * x[0] * y[1] * abs(y[1])

    ground.terminal, ground.direction = True, -1
    found = solve_ivp(rates, (0, 9), [0, 5 * x[1]], events=[ground, apex], **TIGHT)
    return [found.t_events[0][0], found.y_events[1][-1][0], found.y[1, -1], found.status]


def crossings(x):
    def swing(t, y):
        return [y[1], -x[0] * y[0]]

    found = solve_ivp(swing, (0, 8), [1, 0], events=lambda t, y: y[0], **TIGHT)
    (times,) = found.t_events
    return [times[1], times[-1], len(times)]


def cut_short(x):
    def empty(t, y):
        return y[0] - 0.2

    empty.terminal = True
    found = solve_ivp(lambda t, y: -x[0] * y, (0, 4), [1], t_eval=TIMES, events=empty, **TIGHT)
    return [found.t.size, found.y[0, -1], np.sum(found.y[0] ** 2)]


def lag(x):
    """The rates jump at a time that is itself a variable."""
    return odeint(lambda y, t: (x[1] if t > x[0] else 0) - y, 1, [0, 3, 4], rtol=1e-11, atol=1e-11)


def moving_jumps(x):
    """Pulses with a period, a ramp, switches in an array, and one that the state throws."""

    def rates(y, t):
        pulses = 1 if t % (1 + x[0]) < 0.4 * x[1] else 0
        ramp = (t - x[0]) ** 2 if t > x[0] else 0
        fall = 0.3 if y[1] > x[0] / 3 else x[1] * y[1]
        return [pulses + 0.1 * ramp + np.sum(t > x) - y[0], -fall]

    return odeint(rates, [1, 1], [0, 4.5], rtol=1e-11, atol=1e-11, hmax=0.1, mxstep=9999)


def delayed_table(x):
    """The search in a table has comparisons, at which nothing jumps."""
    knots = np.linspace(-3, 5, 400)

    def rates(t, y):
        return np.interp(t - x[0], knots, knots**2) - y

    return solve_ivp(rates, (0, 2), [1], t_eval=[2], max_step=0.02, first_step=0.02).y


def doses(x):
    def rates(y, t):
        return [-x[0] * y[0], x[0] * y[0] - x[1] * y[1]]

    state, levels = np.zeros(2), []
    for dose in [1, 2, 0, 3]:
        state[0] += dose
        state = odeint(rates, state, [0, 1], **TIGHT)[-1]
        levels.append(state[1])
    return levels


def integrals(x):
    return [
        quad(lambda t, a: math.exp(-a * t) * math.cos(5 * t), 0, 4 * x[1], args=x[0])[0],
        quad(lambda t: x[0] * np.exp(-((t - x[1]) ** 2)), -np.inf, np.inf)[0],
        quad(lambda t: 1 / (x[0] + t * t), x[1], -np.inf)[0],
        quad(lambda t: np.log(t) * t ** (x[0] - 0.9), 0, 1)[0],
        quad(lambda t: abs(t - x[0]), 3, 0, points=[x[0]])[0],
        abs(quad(lambda t: np.exp(1j * x[0] * t), 0, 1, complex_func=True)[0]),
    ]


def awkward_integrals(x):
    return [
        quad(lambda t: (1 - t) ** (-0.45 * x[0]), 0, 1)[0],
        quad(lambda t: -((t - x[1]) ** -0.7) * np.cos(t), x[1], 3)[0],
        quad(lambda t: np.sin(x[0] * t) / t, 0, 0)[0],
    ]


def double_integral(x):
    return integrate.dblquad(lambda y, t: np.exp(-x[0] * t * y), 0, x[1], 0, lambda t: t)[0]


def one_of_many_roots(x):
    def wavy(z, level):
        return 4 * np.sin(x[0] * z) + z - level

    return [optimize.brentq(wavy, -9, 9, level) for level in (0.5, 2, x[1])]


def open_methods(x):
    def cubic(z, shift):
        return z**3 + x[0] * z - shift

    def slope(z, shift):
        return 3 * z**2 + x[0]

    return [
        optimize.newton(cubic, 1, args=(x[1],)),
        optimize.newton(cubic, 1, slope, (x[1],), fprime2=lambda z, shift: 6 * z),
        optimize.root_scalar(cubic, (3,), bracket=[0, 2]).root,
        *optimize.newton(cubic, np.ones(5), slope, (x[1] * np.arange(1, 6),)),
        *optimize.newton(cubic, np.ones(5), args=(np.arange(1, 6),)),
    ]


def equations(x):
    def circle_and_parabola(v):
        return [v[0] ** 2 + v[1] ** 2 - 9 * x[0], v[1] - x[1] * v[0] ** 2]

    def chain(v, load):
        return 2 * v - np.r_[0, v[:-1]] - np.r_[v[1:], 0] + x[0] * v**3 - load

    crossings = [optimize.fsolve(circle_and_parabola, start) for start in ([1, 1], [-2, 0.5])]
    (single,) = optimize.fsolve(lambda v: np.exp(v) - x[0], 5)
    return [*np.ravel(crossings), single, *optimize.root(chain, np.zeros(6), (x[1],)).x]


def kepler(x):
    mean, anomaly, change = x[0] * TIMES, np.full_like(TIMES, np.pi), 1.0
    while np.max(np.abs(change)) > 1e-12:
        change = (anomaly - x[1] / 3 * np.sin(anomaly) - mean) / (1 - x[1] / 3 * np.cos(anomaly))
        anomaly -= change
    return anomaly


def series(x):
    total = 0
    for k in range(int(5 * x[0]) + 2):
        total += (-x[1]) ** k / (k + 1) ** 2
    return total


ROUTINES = {
    "RK23": Routine(partial(explicit, method="RK23"), 3, slope_error=0.02),
    "RK45": Routine(
        partial(explicit, method="RK45", max_step=0.3, first_step=0.01), 3, slope_error=1e-3
    ),
    "DOP853": Routine(partial(explicit, method="DOP853", rtol=1e-8, atol=[1e-8, 1e-9]), 3),
    "Radau": STIFF(partial(robertson, method="Radau"), 2),
    "BDF": STIFF(partial(explicit, method="BDF", rtol=1e-9, atol=1e-9), 3),
    "stiff_forcing": STIFF(stiff_forcing, 1),
    "backwards": Routine(backwards, 2),
    "last_point": Routine(last_point, 3),
    "dense_output": Routine(dense_output, 2),
    "between_steps": Routine(between_steps, 2, slope_error=1e-3),
    "complex_ode": Routine(rabi, 2),
    "long_explicit": Routine(partial(diffusion, size=40, method="RK45"), 2),
    "sparse_stiff": STIFF(partial(diffusion, size=6, method="LSODA"), 2),
    "long_stiff": STIFF(partial(diffusion, size=34, method="LSODA"), 2),
    "terminal_event": Routine(bounce, 2, error=1e-9, slope_error=1e-4),
    "repeated_event": Routine(crossings, 1),
    "event_before_last_output": Routine(cut_short, 1),
    "moving_jump": STIFF(lag, 2),
    "moving_jumps": STIFF(moving_jumps, 2),
    "delayed_table": Routine(delayed_table, 1, slope_error=0.03),
    "chained_solves": STIFF(doses, 2),
    "quad": Routine(integrals, 2, error=1e-8),
    "poles": Routine(awkward_integrals, 2, error=1e-6, slope_error=1e-4),
    "dblquad": Routine(double_integral, 2),
    "brentq": Routine(one_of_many_roots, 2),
    "newton": Routine(open_methods, 2),
    "fsolve": Routine(equations, 2, error=1e-8, slope_error=1e-3),
    "while": Routine(kepler, 2),
    "range": Routine(series, 2),
}
