"""Thirty objectives written the way people in different fields write them for SciPy.

They were written without regard to what the optimiser supports, and their styles
differ on purpose: do not tidy them or bend them to suit it. All data are synthetic
and seeded. As in real use, some boxes hold regions where the value is inf or NaN.
"""

import cmath
import math
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy import constants, integrate, interpolate, linalg, signal, special, stats
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Objective:
    fun: Callable[..., float]
    bounds: list[tuple[float, float]]
    args: tuple = ()


OBJECTIVES: dict[str, Objective] = {}


def _register(build):
    """Call ``build`` with a generator seeded by its name, and keep what it returns."""
    name = build.__name__.lstrip("_")
    OBJECTIVES[name] = build(np.random.RandomState(list(name.encode())))
    return build


# Chemical kinetics: A -> B -> C, run at several temperatures

R_GAS = 8.314
T_REF = 330.0


def arrhenius(ln_k, Ea, T):
    return np.exp(ln_k - Ea * 1e3 / R_GAS * (1 / T - 1 / T_REF))


def intermediate(params, T, t):
    k1 = arrhenius(params[0], params[1], T)
    k2 = arrhenius(params[2], params[3], T)
    if abs(k1 - k2) < 1e-12:
        return k1 * t * np.exp(-k1 * t)
    return k1 / (k2 - k1) * (np.exp(-k1 * t) - np.exp(-k2 * t))


def kinetics_sse(params, experiments):
    sse = 0
    for run in experiments:
        sse += np.sum((run["cB"] - intermediate(params, run["T"], run["t"])) ** 2)
    return sse


@_register
def _consecutive_reactions(rng):
    t = np.linspace(1, 60, 15)
    runs = [
        {"T": T, "t": t, "cB": rng.normal(intermediate([-2, 55, -3.2, 80], T, t), 0.01)}
        for T in (310.0, 330.0, 350.0)
    ]
    return Objective(kinetics_sse, [(-8, 2), (10, 150)] * 2, (runs,))


# Optics: a four-layer anti-reflection coating by characteristic matrices


def coating_reflectance(thicknesses, indices, wavelength, n_sub=1.52):
    M = np.eye(2, dtype=complex)
    for d, n in zip(thicknesses, indices, strict=True):
        delta = 2 * np.pi * n * d / wavelength
        M = M @ np.array(
            [[np.cos(delta), 1j * np.sin(delta) / n], [1j * n * np.sin(delta), np.cos(delta)]]
        )
    B, C = M @ np.array([1, n_sub])
    return abs((B - C) / (B + C)) ** 2


def coating_merit(d, indices, wavelengths):
    return 100 * np.mean([coating_reflectance(d, indices, wl) for wl in wavelengths])


@_register
def _antireflection_coating(rng):
    return Objective(
        coating_merit, [(5, 250)] * 4, ([1.38, 2.3, 1.38, 2.3], np.linspace(420, 680, 9))
    )


# Ellipsometry: a Cauchy film on silicon


def film_rho(thickness, A, B, lam, angle=70.0):
    n = [1.0, A + B / (lam / 1000) ** 2, 3.9 - 0.02j]
    s = math.sin(math.radians(angle))
    c = [cmath.sqrt(1 - (s / ni) ** 2) for ni in n]
    phase = cmath.exp(-4j * math.pi * thickness * n[1] * c[1] / lam)
    rp = [(n[i + 1] * c[i] - n[i] * c[i + 1]) / (n[i + 1] * c[i] + n[i] * c[i + 1]) for i in (0, 1)]
    rs = [(n[i] * c[i] - n[i + 1] * c[i + 1]) / (n[i] * c[i] + n[i + 1] * c[i + 1]) for i in (0, 1)]
    p_total = (rp[0] + rp[1] * phase) / (1 + rp[0] * rp[1] * phase)
    s_total = (rs[0] + rs[1] * phase) / (1 + rs[0] * rs[1] * phase)
    return p_total / s_total


def ellipsometry_rmse(x, table):
    err = 0.0
    for lam, psi, delta in table:
        rho = film_rho(*x, lam)
        d_psi = math.degrees(math.atan(abs(rho))) - psi
        d_delta = (math.degrees(cmath.phase(rho)) - delta + 180) % 360 - 180
        err += d_psi**2 + d_delta**2
    return math.sqrt(err / (2 * len(table)))


@_register
def _ellipsometry(rng):
    table = []
    for lam in range(450, 801, 25):
        size, phase = cmath.polar(film_rho(312.0, 1.46, 0.004, lam))
        psi, delta = np.degrees([math.atan(size), phase]) + rng.normal(0, 0.1, 2)
        table.append((lam, float(psi), float(delta)))
    return Objective(ellipsometry_rmse, [(0, 1000), (1.2, 2.4), (0, 0.05)], (table,))


# Impedance spectroscopy: a Randles cell with a constant-phase element


def randles(p, freq):
    Rs, Rct, Q, sigma = 10 ** p[:4]
    jw = 2j * np.pi * freq
    faradaic = Rct + sigma * np.sqrt(2) / np.sqrt(jw)
    return Rs + 1 / (1 / faradaic + Q * jw ** p[4])


def eis_chi2(p, freq, Z):
    diff = randles(p, freq) - Z
    return np.sum((diff.real**2 + diff.imag**2) / np.abs(Z) ** 2)


@_register
def _randles_impedance(rng):
    freq = np.logspace(-2, 5, 50)
    Z = randles(np.array([1.2, 2.4, -4.7, 1.6, 0.87]), freq)
    Z *= 1 + rng.normal(0, 0.01, 50) + 1j * rng.normal(0, 0.01, 50)
    return Objective(eis_chi2, [(-1, 3), (0, 6), (-9, -2), (-1, 4), (0.4, 1)], (freq, Z))


# Finance: volatility, an option smile and a portfolio


def garch_nll(theta, returns):
    omega, alpha, beta = theta
    if alpha + beta >= 1:
        return 1e10
    sigma2 = np.empty(len(returns))
    sigma2[0] = np.var(returns)
    for t in range(1, len(returns)):
        sigma2[t] = omega + alpha * returns[t - 1] ** 2 + beta * sigma2[t - 1]
    return 0.5 * np.sum(np.log(2 * np.pi * sigma2) + returns**2 / sigma2)


@_register
def _garch(rng):
    variance, returns = 1.0, []
    for shock in rng.normal(size=250):
        returns.append(math.sqrt(variance) * shock)
        variance = 0.08 + 0.15 * returns[-1] ** 2 + 0.77 * variance
    return Objective(garch_nll, [(1e-4, 2), (0, 1), (0, 1)], (np.array(returns),))


def black_scholes_call(S, K, T, r, vol):
    d1 = (np.log(S / K) + (r + vol**2 / 2) * T) / (vol * np.sqrt(T))
    return S * stats.norm.cdf(d1) - K * np.exp(-r * T) * stats.norm.cdf(d1 - vol * np.sqrt(T))


def merton_call(x, K, T, S=100.0, r=0.03):
    vol, lam, m, v = x
    kappa = np.exp(m + v**2 / 2) - 1
    jumps = lam * (1 + kappa) * T
    price = 0.0
    for k in range(10):
        r_k = r - lam * kappa + k * np.log(1 + kappa) / T
        weight = np.exp(-jumps) * jumps**k / math.factorial(k)
        price += weight * black_scholes_call(S, K, T, r_k, np.sqrt(vol**2 + k * v**2 / T))
    return price


def smile_error(x, quotes):
    model = merton_call(x, quotes["strike"].values, quotes["expiry"].values)
    return np.linalg.norm(model - quotes["mid"].values)


@_register
def _merton_calibration(rng):
    K, T = np.tile(np.arange(80.0, 121, 5), 2), np.repeat([0.25, 1.0], 9)
    mid = rng.normal(merton_call([0.16, 0.7, -0.15, 0.2], K, T), 0.02)
    quotes = pd.DataFrame({"strike": K, "expiry": T, "mid": mid})
    return Objective(smile_error, [(0.02, 0.8), (0, 3), (-0.6, 0.3), (0.01, 0.6)], (quotes,))


def expected_shortfall(weights, returns, level=0.05):
    weights = weights / weights.sum()
    pnl = returns.dot(weights)
    cvar = -pnl[pnl <= np.percentile(pnl, 100 * level)].mean()
    return cvar - 2.0 * pnl.mean()


@_register
def _portfolio_cvar(rng):
    market = rng.standard_t(4, (300, 1)) * rng.uniform(0.001, 0.012, 8)
    return Objective(
        expected_shortfall, [(0.001, 1)] * 8, (market + rng.normal(5e-4, 0.01, (300, 8)),)
    )


# Robotics: inverse kinematics and point-cloud registration


class Arm:
    def __init__(self, links):
        self.links = links

    @staticmethod
    def dh(theta, d, a, alpha):
        ct, st, ca, sa = np.cos(theta), np.sin(theta), np.cos(alpha), np.sin(alpha)
        return np.array(
            [
                [ct, -st * ca, st * sa, a * ct],
                [st, ct * ca, -ct * sa, a * st],
                [0, sa, ca, d],
                [0, 0, 0, 1],
            ]
        )

    def forward(self, q):
        return reduce(np.matmul, [self.dh(q[i], *link) for i, link in enumerate(self.links)])

    def pose_error(self, q, goal):
        T = self.forward(q)
        cos_angle = (np.trace(goal[:3, :3].T @ T[:3, :3]) - 1) / 2
        return np.linalg.norm(T[:3, 3] - goal[:3, 3]) + 0.2 * np.arccos(np.clip(cos_angle, -1, 1))


@_register
def _inverse_kinematics(rng):
    h = np.pi / 2
    arm = Arm([(0.1, 0, h), (0, -0.4, 0), (0, -0.4, 0), (0.1, 0, h), (0.1, 0, -h), (0.08, 0, 0)])
    return Objective(arm.pose_error, [(-np.pi, np.pi)] * 6, (arm.forward(rng.uniform(-2, 2, 6)),))


def registration_cost(pose, scan, reference):
    moved = Rotation.from_euler("xyz", pose[:3]).apply(scan) + pose[3:]
    return cdist(moved, reference).min(axis=1).mean()


@_register
def _scan_registration(rng):
    scan = rng.normal(size=(30, 3)) * [1.0, 0.6, 0.3]
    reference = Rotation.from_euler("xyz", [0.5, -0.8, 2.0]).apply(scan)
    reference = rng.normal(reference + np.array([0.4, -0.2, 0.9]), 0.01)
    return Objective(registration_cost, [(-np.pi, np.pi)] * 3 + [(-2, 2)] * 3, (scan, reference))


# Statistics: censored lifetimes, counts with excess zeros, extremes


def weibull_nll(params, df):
    shape, b0, b_age, b_arm = params
    scale = np.exp(b0 + b_age * (df["age"] - 60) / 10 + b_arm * df["treated"])
    z = df["time"] / scale
    log_hazard = np.log(shape / scale) + (shape - 1) * np.log(z)
    return -(df["event"] * log_hazard - z**shape).sum()


@_register
def _weibull_survival(rng):
    age, treated = rng.normal(60, 9, 120), rng.randint(2, size=120)
    life = np.exp(2 - 0.03 * (age - 60) + 0.5 * treated) * rng.weibull(1.4, 120)
    df = pd.DataFrame(
        {"age": age, "treated": treated, "time": np.minimum(life, 12), "event": life < 12}
    )
    return Objective(weibull_nll, [(0.2, 5), (-2, 6), (-2, 2), (-2, 2)], (df,))


def zinb_nll(par, X, y):
    beta, size, pi0 = par[:-2], np.exp(par[-2]), special.expit(par[-1])
    mu = np.exp(X @ beta)
    ll = (
        special.gammaln(y + size)
        - special.gammaln(size)
        - special.gammaln(y + 1)
        + size * np.log(size / (size + mu))
        + special.xlogy(y, mu / (size + mu))
        + np.log1p(-pi0)
    )
    zero = y == 0
    ll[zero] = np.logaddexp(np.log(pi0), ll[zero])
    return -ll.sum()


@_register
def _zero_inflated_counts(rng):
    X = np.column_stack([np.ones(150), rng.normal(size=(150, 2))])
    mu = np.exp(X @ [1.2, 0.5, -0.3])
    y = rng.negative_binomial(3, 3 / (3 + mu)) * (rng.rand(150) > 0.25)
    return Objective(zinb_nll, [(-3, 3)] * 3 + [(-3, 5), (-5, 5)], (X, y))


@_register
def _flood_extremes(rng):
    annual_max = 310 + 85 * ((-np.log(rng.rand(60))) ** -0.12 - 1) / 0.12
    return Objective(
        lambda p: -np.sum(stats.genextreme.logpdf(annual_max, p[0], loc=p[1], scale=p[2])),
        [(-0.6, 0.6), (100, 600), (10, 300)],
    )


# Epidemiology: an ODE solver, and a daily model with an intervention


def seir(y, t, beta, sigma, gamma):
    s, e, i, _ = y
    return [-beta * s * i, beta * s * i - sigma * e, sigma * e - gamma * i, gamma * i]


def seir_prevalence(x, days):
    i0 = 10 ** x[3]
    return integrate.odeint(seir, [1 - i0, 0, i0, 0], days, args=tuple(x[:3]))[:, 2]


def seir_loss(x, days, cases, population):
    return np.mean((population * seir_prevalence(x, days) - cases) ** 2)


@_register
def _seir_odeint(rng):
    days = np.arange(0.0, 90, 3)
    cases = rng.poisson(2e4 * seir_prevalence([0.6, 0.25, 0.2, -3], days))
    return Objective(seir_loss, [(0.1, 2), (0.05, 1), (0.05, 1), (-5, -2)], (days, cases, 2e4))


def daily_cases(r0, effect, lockdown_day, seeds, n_days, N=500_000, gamma=0.2):
    susceptible, infected = N - seeds, seeds
    out = []
    for day in range(n_days):
        beta = r0 * gamma
        if day >= lockdown_day:
            beta *= 1 - effect
        new = min(beta * susceptible * infected / N, susceptible)
        susceptible -= new
        infected += new - gamma * infected
        out.append(new)
    return out


def lockdown_nll(x, reported):
    expected = daily_cases(*x, n_days=len(reported))
    return -stats.poisson.logpmf(reported, np.maximum(expected, 1e-9)).sum()


@_register
def _lockdown_sir(rng):
    reported = rng.poisson(daily_cases(2.4, 0.7, 22, 8, 60))
    return Objective(lockdown_nll, [(1, 5), (0, 0.95), (5, 50), (1, 100)], (reported,))


# Geophysics: an earthquake's location and a layered-earth sounding

Pick = namedtuple("Pick", "east north phase time")
VELOCITY = {"P": 5.8, "S": 3.4}


def hypocentre_misfit(h, picks):
    x, y, depth, t0 = h
    misfit = 0.0
    for pick in picks:
        distance = math.sqrt((x - pick.east) ** 2 + (y - pick.north) ** 2 + depth**2)
        r = abs(pick.time - t0 - distance / VELOCITY[pick.phase])
        if r < 0.2:  # Huber
            misfit += 0.5 * r * r
        else:
            misfit += 0.2 * (r - 0.1)
    return misfit


@_register
def _hypocentre(rng):
    picks = [
        Pick(e, n, phase, 1.5 + math.hypot(e - 12, n + 7, 9) / v + 0.05 * rng.standard_t(2))
        for e, n in rng.uniform(-50, 50, (8, 2)).tolist()
        for phase, v in VELOCITY.items()
    ]
    return Objective(hypocentre_misfit, [(-80, 80), (-80, 80), (0, 40), (-10, 10)], (picks,))


def mt_forward(model, periods):
    rho, h = 10 ** model[:3], 10 ** model[3:]
    iwm = 2j * np.pi / periods * constants.mu_0
    Z = np.sqrt(iwm * rho[-1])
    for j in reversed(range(len(h))):
        Z0 = np.sqrt(iwm * rho[j])
        th = np.tanh(np.sqrt(iwm / rho[j]) * h[j])
        Z = Z0 * (Z + Z0 * th) / (Z0 + Z * th)
    return np.log10(np.abs(Z) ** 2 / iwm.imag), np.angle(Z, deg=True)


def mt_misfit(model, periods, log_rho, phase, smoothing):
    pred_rho, pred_phase = mt_forward(model, periods)
    r = np.concatenate([(pred_rho - log_rho) / 0.02, (pred_phase - phase) / 1.0])
    return np.sqrt(np.mean(r**2)) + smoothing * np.sum(np.diff(model[:3]) ** 2)


@_register
def _magnetotellurics(rng):
    periods = np.logspace(-3, 3, 25)
    log_rho, phase = mt_forward(np.array([2.3, 0.8, 3.0, 2.7, 3.2]), periods)
    args = (periods, rng.normal(log_rho, 0.02), rng.normal(phase, 1.0), 0.01)
    return Objective(mt_misfit, [(-1, 4)] * 3 + [(1, 4.5)] * 2, args)


# Control: PID tuning by simulation, and static output feedback


@dataclass
class PID:
    kp: float
    ki: float
    kd: float
    integral: float = 0.0
    previous: float = 0.0

    def update(self, setpoint, y, dt):
        error = setpoint - y
        u = self.kp * error + self.ki * self.integral - self.kd * (y - self.previous) / dt
        self.previous = y
        if -3.0 < u < 3.0:  # anti-windup
            self.integral += error * dt
        return max(-3.0, min(3.0, u))


def step_itae(gains, dt=0.1, steps=120):
    pid = PID(*gains)
    pipeline = [0.0] * 4  # dead time
    y = v = cost = peak = 0.0
    for k in range(steps):
        pipeline.append(pid.update(1.0, y, dt))
        v += dt * (pipeline.pop(0) - 1.2 * v - y)
        y += dt * v
        cost += k * dt * abs(1 - y) * dt
        peak = max(peak, y)
    return cost + 10 * max(0, peak - 1.05)


@_register
def _pid_tuning(rng):
    return Objective(step_itae, [(0, 10), (0, 5), (0, 5)])


def output_feedback_cost(k, A, B, C):
    K = k.reshape(B.shape[1], C.shape[0])
    Acl = A - B @ K @ C
    abscissa = np.linalg.eigvals(Acl).real.max()
    if abscissa >= -1e-6:
        return 1e6 * (1 + abscissa)
    Q = np.eye(len(A)) + C.T @ K.T @ K @ C
    return np.trace(linalg.solve_continuous_lyapunov(Acl.T, -Q))


@_register
def _output_feedback(rng):
    A = np.array([[0, 1, 0, 0], [-2, -0.1, 1, 0], [0, 0, 0, 1], [1, 0, -1, 0.2]])
    return Objective(output_feedback_cost, [(-5, 5)] * 4, (A, np.eye(4)[:, 1::2], np.eye(4)[1::2]))


# Pharmacology: repeated oral doses, and a dose-response curve


def plasma_level(times, doses, ka, CL, V, tlag):
    ke = CL / V
    conc = np.zeros(len(times))
    for given, amount in doses:
        dt = times - given - tlag
        on = dt > 0
        conc[on] += amount * ka / (V * (ka - ke)) * (np.exp(-ke * dt[on]) - np.exp(-ka * dt[on]))
    return conc


def pk_els(x, times, observed, doses):
    p = dict(zip(["ka", "CL", "V", "tlag"], x, strict=True))
    pred = plasma_level(times, doses, **p)
    var = 0.05**2 + (0.1 * pred) ** 2
    return np.nansum((observed - pred) ** 2 / var + np.log(var))


@_register
def _oral_dosing(rng):
    times = np.array([0.25, 0.5, 1, 2, 4, 8, 11.9, 13, 16, 23.9, 25, 26, 30, 36, 48])
    doses = [(0, 200), (12, 100), (24, 100)]
    observed = plasma_level(times, doses, 1.3, 4.0, 35.0, 0.3) * rng.lognormal(0, 0.1, 15)
    observed[7] = np.nan  # lost sample
    bounds = [(0.1, 5), (0.5, 20), (5, 150), (0, 2)]
    return Objective(pk_els, bounds, (times, observed, doses))


def hill(conc, bottom, top, log_ec50, slope):
    return bottom + (top - bottom) / (1 + 10 ** ((log_ec50 - np.log10(conc)) * slope))


def robust_loss(params, model, xdata, ydata, scale=1.0):
    z = (np.asarray(ydata) - model(xdata, *params)) / scale
    return float(np.log1p(z**2).sum())


@_register
def _dose_response(rng):
    conc = np.repeat(np.logspace(-10, -4, 10), 3)
    response = hill(conc, 4, 97, -7.2, 1.3) + 3 * rng.standard_t(3, 30)
    loss = partial(robust_loss, model=hill, xdata=conc, ydata=response.tolist(), scale=4.0)
    return Objective(loss, [(-20, 40), (50, 150), (-11, -3), (0.2, 5)])


# Astronomy: a planet's orbit, and distances to supernovae


def solve_kepler(M, e, tol=1e-10):
    E = M + 0.85 * e * np.sign(np.sin(M))
    for _ in range(50):
        step = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < tol:
            break
    return E


def radial_velocity(t, P, K, e, w, phase):
    E = solve_kepler(np.mod(2 * np.pi * (t / P - phase), 2 * np.pi), e)
    nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return K * (np.cos(nu + w) + e * np.cos(w))


def rv_nll(theta, data):
    *orbit, gamma, jitter = theta
    resid = data["rv"] - gamma - radial_velocity(data["t"], *orbit)
    s2 = data["err"] ** 2 + jitter**2
    return 0.5 * np.sum(resid**2 / s2 + np.log(s2))


@_register
def _exoplanet_orbit(rng):
    data = np.zeros(45, dtype=[("t", float), ("rv", float), ("err", float)])
    data["t"], data["err"] = np.sort(rng.uniform(0, 300, 45)), rng.uniform(1, 3, 45)
    data["rv"] = rng.normal(radial_velocity(data["t"], 37.2, 24, 0.35, 1.1, 0.6), data["err"])
    bounds = [(5, 120), (0, 80), (0, 0.9), (0, 2 * np.pi), (0, 1), (-20, 20), (0, 15)]
    return Objective(rv_nll, bounds, (data,))


def distance_modulus(z, H0, Om, w):
    grid = np.linspace(0, z.max(), 100)
    Ez = np.sqrt(Om * (1 + grid) ** 3 + (1 - Om) * (1 + grid) ** (3 * (1 + w)))
    comoving = np.interp(z, grid, integrate.cumulative_trapezoid(1 / Ez, grid, initial=0))
    return 5 * np.log10((1 + z) * comoving * constants.c / 1e3 / H0) + 25


def supernova_chi2(cosmo, z, mu, cov):
    delta = mu - distance_modulus(z, *cosmo)
    return delta @ np.linalg.solve(cov, delta)


@_register
def _supernova_cosmology(rng):
    z = np.sort(rng.uniform(0.02, 1.4, 40))
    cov = 0.01 * np.eye(40) + 0.001 * np.exp(-np.abs(np.subtract.outer(z, z)) / 0.2)
    mu = distance_modulus(z, 70, 0.3, -1) + np.linalg.cholesky(cov) @ rng.normal(size=40)
    return Objective(supernova_chi2, [(50, 90), (0.01, 0.9), (-2.5, -0.3)], (z, mu, cov))


# Machine learning: kernel hyperparameters and a small network


class MarginalLikelihood:
    def __init__(self, X, y):
        self.X, self.y = X, y

    def __call__(self, log_theta):
        theta = np.exp(log_theta)
        scaled = self.X / theta[:2]
        sq = np.sum((scaled[:, None] - scaled[None]) ** 2, axis=2)
        K = theta[2] ** 2 * np.exp(-sq / 2)
        K[np.diag_indices_from(K)] += theta[3] ** 2
        try:
            L = np.linalg.cholesky(K)
        except np.linalg.LinAlgError:
            return np.inf
        alpha = linalg.cho_solve((L, True), self.y)
        return 0.5 * self.y @ alpha + np.log(np.diag(L)).sum()


@_register
def _gaussian_process(rng):
    X = rng.uniform(-2, 2, (25, 2))
    y = rng.normal(np.sin(2 * X[:, 0]) + 0.3 * X[:, 1], 0.1)
    return Objective(MarginalLikelihood(X, y), [(-3, 3)] * 3 + [(-5, 1)])


def mlp_loss(flat, X, labels, hidden, decay):
    W1, b1, W2, b2 = np.split(flat, np.cumsum([2 * hidden, hidden, 3 * hidden]))
    logits = np.tanh(X @ W1.reshape(2, hidden) + b1) @ W2.reshape(hidden, 3) + b2
    logp = logits - special.logsumexp(logits, axis=1, keepdims=True)
    return -logp[np.arange(len(X)), labels].mean() + decay * np.square(flat).sum()


@_register
def _small_network(rng):
    labels, r = np.repeat([0, 1, 2], 25), rng.uniform(0.2, 1.5, 75)
    angle = 2 * np.pi * labels / 3 + 1.5 * r + rng.normal(0, 0.2, 75)
    X = np.c_[r * np.cos(angle), r * np.sin(angle)]
    return Objective(mlp_loss, [(-5, 5)] * 27, (X, labels, 4, 1e-3))


# Spectroscopy: photoelectron peaks, and lifetimes behind an instrument response


def xps_basis(x, energy):
    peaks = [special.voigt_profile(energy - centre, x[2], x[3]) for centre in x[:2]]
    return np.vstack([*peaks, np.ones_like(energy)]).T


def xps_varpro(x, energy, counts):
    A = xps_basis(x, energy)
    areas, *_ = np.linalg.lstsq(A, counts, rcond=None)
    return np.sum((counts - A @ areas) ** 2)


@_register
def _xps_peaks(rng):
    energy = np.linspace(281, 292, 110)
    counts = rng.poisson(xps_basis([284.8, 286.4, 0.45, 0.15], energy) @ [4000, 1300, 150])
    return Objective(xps_varpro, [(282, 291)] * 2 + [(0.1, 2), (0.01, 1)], (energy, counts))


def make_reconvolution(t, irf, counts):
    def deviance(p):
        a1, tau1, a2, tau2, background = p
        decay = a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2)
        model = np.convolve(irf, decay)[: t.size] + background
        return 2 * np.sum(special.kl_div(counts, model))

    return deviance


@_register
def _fluorescence_lifetime(rng):
    t = np.arange(128) * 0.15
    irf = np.exp(-(((t - 1.5) / 0.3) ** 2))
    irf /= irf.sum()
    clean = np.convolve(irf, 3000 * np.exp(-t / 0.6) + 900 * np.exp(-t / 3.8))[:128] + 5
    bounds = [(0, 1e4), (0.05, 10), (0, 1e4), (0.05, 10), (0.1, 50)]
    return Objective(make_reconvolution(t, irf, rng.poisson(clean)), bounds)


# Hydrology: a two-store runoff model scored by Kling-Gupta efficiency


def runoff(params, rain, pet):
    smax, b, split, k_fast, k_slow = params
    soil = 0.5 * smax
    effective = np.zeros_like(rain)
    for i, (p, e) in enumerate(zip(rain, pet, strict=True)):
        excess = p * (soil / smax) ** b
        soil += p - excess
        if soil > smax:
            excess += soil - smax
            soil = smax
        soil = max(soil - e * soil / smax, 0.0)
        effective[i] = excess
    fast = signal.lfilter([k_fast], [1, k_fast - 1], split * effective)
    slow = signal.lfilter([k_slow], [1, k_slow - 1], (1 - split) * effective)
    return fast + slow


def one_minus_kge(params, rain, pet, flow, warmup=15):
    sim, obs = runoff(params, rain, pet)[warmup:], flow[warmup:]
    r = np.corrcoef(sim, obs)[0, 1]
    return np.sqrt(
        (r - 1) ** 2 + (sim.std() / obs.std() - 1) ** 2 + (sim.mean() / obs.mean() - 1) ** 2
    )


@_register
def _rainfall_runoff(rng):
    rain, pet = rng.gamma(0.35, 12, 120), 2.5 + np.sin(np.arange(120) / 30)
    flow = runoff([140, 2.2, 0.6, 0.45, 0.04], rain, pet) * rng.lognormal(0, 0.08, 120)
    bounds = [(20, 500), (0.2, 6), (0, 1), (0.1, 0.9), (0.005, 0.1)]
    return Objective(one_minus_kge, bounds, (rain, pet, flow))


# Structural engineering: sizing a truss, with a stress penalty

NODES = np.array([[0, 0], [0, 2], [2, 0], [2, 2], [4, 0]], dtype=float)
BARS = [(0, 2), (1, 3), (1, 2), (0, 3), (2, 3), (2, 4), (3, 4)]


def truss_mass(areas_cm2, load, allowable):
    E, density = 210e9, 7850
    K = np.zeros((10, 10))
    mass, elements = 0.0, []
    for n, (i, j) in enumerate(BARS):
        area = areas_cm2[n] * 1e-4
        L = np.linalg.norm(NODES[j] - NODES[i])
        c, s = (NODES[j] - NODES[i]) / L
        b, dofs = np.array([-c, -s, c, s]), [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        K[np.ix_(dofs, dofs)] += E * area / L * np.outer(b, b)
        mass += density * area * L
        elements.append((dofs, E * b / L))
    u = np.zeros(10)
    u[4:] = np.linalg.solve(K[4:, 4:], load)
    penalty = sum(max(0.0, abs(row @ u[dofs]) / allowable - 1) ** 2 for dofs, row in elements)
    return mass + 1e4 * penalty


@_register
def _truss_sizing(rng):
    return Objective(truss_mass, [(0.5, 40)] * 7, (np.array([0, -4e4, 0, 0, 0, -8e4]), 160e6))


# Cognitive science: reinforcement learning in a two-armed bandit


def q_learning_nll(params, trials):
    lr_gain, lr_loss, beta = params
    Q = [0.5, 0.5]
    nll = 0
    for trial in trials.itertuples():
        p = np.exp(beta * np.array(Q))
        p /= p.sum()
        nll -= np.log(p[trial.choice])
        surprise = trial.reward - Q[trial.choice]
        Q[trial.choice] += (lr_gain if surprise > 0 else lr_loss) * surprise
    return nll


@_register
def _bandit_learning(rng):
    value, rows = [0.5, 0.5], []
    for k in range(80):
        choice = int(rng.rand() < special.expit(5 * (value[1] - value[0])))
        reward = int(rng.rand() < (0.75 if choice == k // 40 else 0.25))
        value[choice] += (0.4 if reward else 0.2) * (reward - value[choice])
        rows.append((choice, reward))
    trials = pd.DataFrame(rows, columns=["choice", "reward"])
    return Objective(q_learning_nll, [(0, 1), (0, 1), (0, 20)], (trials,))


# Batteries: electrode balancing against tabulated half-cell potentials


@_register
def _electrode_balance(rng):
    s = np.linspace(0, 1, 41)
    anode = interpolate.interp1d(s, 0.15 + 0.7 * np.exp(-25 * s) - 0.04 * np.tanh(15 * (s - 0.5)))
    cathode = interpolate.CubicSpline(s, 4.4 - 1.3 * s + 0.6 * s**2 - 0.4 * s**12)
    soc = np.linspace(0, 1, 60)
    measured = rng.normal(cathode(0.93 - 0.72 * soc) - anode(0.03 + 0.82 * soc), 0.002)

    def ocv_error_mv(window):
        x0, x100, y0, y100 = window
        ocv = cathode(y0 + (y100 - y0) * soc) - anode(x0 + (x100 - x0) * soc)
        return 1000 * np.sqrt(np.mean((ocv - measured) ** 2))

    return Objective(ocv_error_mv, [(0.001, 0.3), (0.5, 0.99), (0.6, 0.99), (0.01, 0.5)])
