"""Six fits whose models call a solver: three ODEs, an integral, a root and a `while` loop.

The data are simulated, and `best` is the minimum next to the parameters that made them. `RESIDUALS`
and `ODE_FITS` pose the same fits to the peers.
"""

import numpy as np
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq, least_squares

from .case import Case
from .peer_models import OdeFit, Residuals

CASES: dict[str, Case] = {}
RESIDUALS: dict[str, Residuals] = {}
ODE_FITS: dict[str, OdeFit] = {}

_SLACK = 1e-4
_ODEINT_TOLERANCE = 1.49012e-8
_FAILED = 1e6


def _fit(model, bounds, truth, x, noise):
    """Add the fit of `model(p, x)` to noisy data."""

    def residuals(p, x, measured):
        return np.ravel(model(p, x) - measured)

    def misfit(p, x, measured):
        return np.sum(residuals(p, x, measured) ** 2)

    name, clean = model.__name__, model(np.array(truth, float), x)
    args = (x, np.random.RandomState(len(CASES)).normal(clean, noise))
    solution = least_squares(residuals, truth, x_scale=truth, diff_step=1e-5, args=args).x
    best = float(misfit(solution, *args))
    RESIDUALS[name] = Residuals(residuals)
    CASES[name] = Case(
        name=name,
        fun=misfit,
        bounds=bounds,
        args=args,
        best=best,
        target=best * (1 + _SLACK),
        source="least squares from the parameters that made the data",
        solution=solution,
    )
    return CASES[name]


def _ode_fit(case, **model):
    times, measured = case.args
    ODE_FITS[case.name] = OdeFit(times=times, measured=measured, solution=case.solution, **model)


def _neuron_rates(t, y, p):
    voltage, recovery = y[0], y[1]
    return [
        p[2] * (voltage - voltage**3 / 3 + recovery),
        (p[0] - voltage - p[1] * recovery) / p[2],
    ]


def neuron(p, t):
    """FitzHugh and Nagumo's oscillator, with a local minimum for each wrong number of spikes."""
    path = solve_ivp(_neuron_rates, (0, t[-1]), [-1, 1], t_eval=t, args=(p,), rtol=1e-6, atol=1e-8)
    return path.y[:1].T if path.success else np.full((len(t), 1), _FAILED)


_ode_fit(
    _fit(neuron, [(0, 2), (0, 2), (0.2, 10)], [0.25, 0.3, 2.6], np.linspace(1, 30, 30), 0.1),
    rates=_neuron_rates,
    start=lambda p: [-1.0, 1.0],
    observe=lambda y, library: [y[0]],
    rtol=1e-6,
    atol=1e-8,
    is_stiff=False,
)


def _fermenter_rates(t, y, p):
    growth = p[0] * y[0] * y[1] / (p[1] + y[1])
    return [growth - p[3] * y[0], -growth / p[2]]


def fermenter(p, t):
    """Cells that grow on a sugar by Monod's law, and die."""
    return odeint(_fermenter_rates, [0.1, 20], np.append(0, t), args=(p,), tfirst=True)[1:]


_ode_fit(
    _fit(
        fermenter,
        [(0, 5), (0.1, 100), (0.01, 1), (0, 1)],
        [0.45, 3, 0.5, 0.03],
        np.arange(2.0, 32, 2),
        0.1,
    ),
    rates=_fermenter_rates,
    start=lambda p: [0.1, 20.0],
    observe=lambda y, library: [y[0], y[1]],
    rtol=_ODEINT_TOLERANCE,
    atol=_ODEINT_TOLERANCE,
    is_stiff=True,
)


def _enzyme_rates(t, y, p):
    substrate, bound = y[0], y[1]
    binding = p[0] * (1 - bound) * substrate - p[1] * bound
    return [-binding, binding - p[2] * bound]


def enzyme(p, t):
    """A substrate that binds within milliseconds and is used up over minutes, so it is stiff."""
    path = solve_ivp(
        _enzyme_rates, (0, t[-1]), [5, 0], "LSODA", t_eval=t, args=(p,), rtol=1e-7, atol=1e-10
    )
    return path.y.T if path.success else np.full((len(t), 2), _FAILED)


_ode_fit(
    _fit(enzyme, [(1e-3, 1e5)] * 3, [150, 240, 0.04], np.logspace(-4, 2.5, 20), 0.02),
    rates=_enzyme_rates,
    start=lambda p: [5.0, 0.0],
    observe=lambda y, library: [y[0], y[1]],
    rtol=1e-7,
    atol=1e-10,
    is_stiff=True,
)


def heat_capacity(p, temperatures):
    """Of a metal: Debye's integral for the lattice, and a linear term for the electrons."""
    debye, atoms, electronic = p

    def modes(u):
        return u**4 * np.exp(-u) / np.expm1(-u) ** 2

    lattice = [(t / debye) ** 3 * quad(modes, 0, debye / t)[0] for t in temperatures]
    return np.log(9 * 8.314 * atoms * np.array(lattice) + electronic * temperatures)


_fit(
    heat_capacity, [(10, 2000), (0.1, 20), (0, 1)], [310, 2, 0.004], np.geomspace(4, 300, 16), 0.01
)


def titration(p, base):
    """The pH of a diprotic acid as a strong base is added."""
    acid, first, second = p

    def charge(ph, added):
        once, twice = 10 ** (ph - first), 10 ** (2 * ph - first - second)
        return added + 10**-ph - 10 ** (ph - 14) - acid * (once + 2 * twice) / (1 + once + twice)

    return np.array([brentq(charge, -1, 15, args=(added,)) for added in base])


_fit(titration, [(0, 1), (0, 14), (0, 14)], [0.04, 2.9, 5.7], np.linspace(0, 0.1, 24), 0.03)


def pipe(p, flows):
    """The logarithm of the loss of head, with Colebrook's friction factor found by iteration."""
    diameter, roughness, fittings = p
    speed = 4 * flows / (np.pi * diameter**2)
    reynolds, root, change = 1e6 * speed * diameter, np.full_like(flows, 7.0), 1.0
    while change > 1e-12:
        better = -2 * np.log10(roughness / (3.7 * diameter) + 2.51 * root / reynolds)
        root, change = better, np.max(np.abs(better - root))
    return np.log((40 / diameter / root**2 + fittings) * speed**2 / 19.62)


_fit(
    pipe,
    [(0.01, 0.2), (1e-7, 3e-3), (0, 100)],
    [0.05, 1e-4, 12],
    np.geomspace(2e-4, 5e-2, 25),
    0.002,
)
