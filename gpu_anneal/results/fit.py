"""The class `Fit`: the result of a search for parameters, with their errors and the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpu_anneal.results import fit_text
from gpu_anneal.results.records import FIT_FIELDS, FIT_RECORDS, Curve, NamedArray, Points
from gpu_anneal.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Fit(Result):
    """The outcome of `fit` or `least_squares`: a `Result` with errors, which prints as a table.

    `x` holds the parameters, and `fun` the sum of squared weighted residuals, or of their robust
    loss. In a sweep, the fields from `params` to `dof` have the sweep's axes in front.

    Attributes
    ----------
    params : dict
        The value of each parameter, by name.
    stderr : ndarray, shape (variable,)
        The standard errors, in the order of `x`. It is 0 for a fixed parameter, infinite for one
        whose error the data cannot tell, and NaN for one on a bound or away from a minimum.
    cov : ndarray, shape (variable, variable)
        The covariance of the parameters, as `scipy.optimize.curve_fit` defines it.
    undetermined : ndarray of bool, shape (variable,)
        Whether other values of the parameter fit as well, perhaps together with others.
    points : int
        The number of points that were fitted.
    dof : int
        The degrees of freedom: the number of real residuals, less the rank of their Jacobian.
    data : Points
        The points, with the model's values and the residuals.
    curve : Curve or None
        The model on a fine grid, if it has one independent variable.
    """

    def __init__(
        self,
        *,
        stderr: ArrayLike,
        cov: ArrayLike,
        undetermined: ArrayLike,
        points: ArrayLike,
        dof: ArrayLike,
        data: Points,
        curve: Curve | None = None,
        **search: Any,
    ) -> None:
        super().__init__(**search)
        self.update(stderr=stderr, cov=cov, undetermined=undetermined, points=points, dof=dof)
        self.update(data=data, curve=curve)
        for name, dimensions in FIT_FIELDS.items():
            array = np.reshape(self[name], self.shape + (len(self.names),) * len(dimensions))
            self[name] = array if array.ndim else array.item()

    @property
    def params(self) -> dict[str, Any]:
        """The value of each parameter, by name; in a sweep, an array of them."""
        values = np.moveaxis(self.x, -1, 0) if self.axes else self.x.tolist()
        return dict(zip(self.names, values, strict=True))

    def groups(self) -> dict[str, list[NamedArray]]:
        own = [NamedArray(name, np.asarray(self[name]), of) for name, of in FIT_FIELDS.items()]
        records = {name: list(self[name].arrays()) for name in FIT_RECORDS if self[name]}
        return super().groups() | records | {"fit": own}

    def _fields_of_cell(self, at: tuple[int, ...]) -> dict[str, Any]:
        end = self.points.cumsum().reshape(self.shape)[at]
        return {
            **super()._fields_of_cell(at),
            **{name: self[name][at] for name in FIT_FIELDS},
            "data": self.data.between(end - self.points[at], end),
            "curve": self.curve and self.curve.cell(at),
        }

    def to_dataframe(self, table: str = "params") -> DataFrame:
        """Return a table of the fit, indexed by the axes of a sweep.

        Parameters
        ----------
        table : str
            "params" has a row for each cell, and "data" one for each point. The tables of
            `Result.to_dataframe` describe the search.

        Returns
        -------
        pandas.DataFrame
        """
        return super().to_dataframe(table)

    def plot(self, kind: str = "fit", **keywords: Any) -> Figure:
        """Draw the fit.

        Parameters
        ----------
        kind : str
            "fit" shows the data, the fitted curve and the residuals; of a sweep, for its first
            cells. "params" shows each parameter over a sweep. The kinds of `Result.plot` describe
            the search.
        **keywords
            As for `Result.plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return super().plot(kind, **keywords)

    def __repr__(self) -> str:
        return fit_text.as_text(self)

    def _repr_html_(self) -> str:
        return fit_text.as_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        # IPython would print any subclass of dict as a dict.
        printer.text(repr(self))
