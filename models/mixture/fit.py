"""What every fitted mixture reports: its fit, its search, and who belongs to which class."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import numpy as np
import pandas as pd
import xarray as xr

from ...cautions import Caution, warn
from ...errors import InputError, LimitError, check_count
from ...kernels.arrays import Bools, Floats, Ints
from ...panels.panel import as_panel
from ...panels.sampling import left_out_cautions
from ...panels.survey import Survey
from ..display import array_text, notebook, rounded
from ..indices import fit_indices
from ..labels import read_labels, renamed
from ..options import MAX_CLASSES, Effort
from ..prediction import conformed
from ..sandwich import wald, with_odds
from ..ties import describe_ties
from . import cautions
from .casewise import Casewise
from .inference import VACANT, Inference, derivatives, infer, intervals, persons_behind, tabulate
from .likelihood import Likelihood
from .model import Mixture
from .search import POLISH, Starts, allowed_error, check_threads, search

Model = TypeVar("Model", bound=Mixture)
LONG_SERIES, FEW_SERIES = 10, 50  # waves and persons
SMALL_SCORES = 10**7  # persons x parameters; so few may as well be kept for the standard errors


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(ABC, Generic[Model]):
    """Classes are numbered from 1, until `relabel` names them."""

    model: Model
    theta: Floats
    starts: Starts
    names: tuple[str, ...] | None = None  # of the classes
    table_axis: ClassVar[Literal["wave", "indicator"]] = "wave"  # the columns of a plain table

    @classmethod
    @abstractmethod
    def specify(cls, y: Any, **options: Any) -> Model:
        """Check the data and the options, and return their model with one class."""

    @classmethod
    def prepare(cls, y: Any, classes: list[Any], options: dict[str, Any]) -> Model:
        """Check the numbers of classes that will be fitted too, and `specify`."""
        for count in classes:
            check_count("n_classes", count, high=MAX_CLASSES)
        return cls.specify(y, **options)

    @classmethod
    def of(
        cls,
        y: Any,
        n_classes: Any,
        options: dict[str, Any],
        starts: int,
        finals: int,
        seed: Any,
        threads: int | None,
    ) -> Self:
        """Check a user's arguments, and fit."""
        Effort(starts=starts, finals=finals)
        check_threads(threads)
        model = cls.prepare(y, [n_classes], options).with_classes(np.asarray(n_classes).tolist())
        return cls.search(model, starts, finals, seed, threads)

    @classmethod
    def search(cls, model: Model, *arguments: Any) -> Self:
        """Fit a model; the arguments are those of `search.search`."""
        theta, starts = search(model, *arguments)
        return cls.at(model, model.ordered(theta), starts)

    @classmethod
    def at(cls, model: Model, theta: Floats, starts: Starts) -> Self:
        """Return the fit that has these parameters."""
        if model.finer() is not None:
            accurate = Likelihood(model).accurate(theta, allowed_error(model, POLISH))
            model = cast(Model, accurate.model)
        settled = model.settled(lambda: Likelihood(model).casewise(theta).posterior)
        return cls(settled, theta, starts)

    def relabel(self, labels: Any) -> Self:
        """Return a copy whose classes have names, or another order. Later steps follow it.

        Args:
            labels: `{2: "anxious", 1: "calm"}` names the classes and puts them in that order,
                before any that it leaves out. `["calm", "anxious"]` only names them, and `[2, 1]`
                only renumbers them.
        """
        model = self.model
        if model.prior.unequal:
            raise InputError("Classes that differ in number by wave cannot be relabelled.")
        order, names = read_labels(labels, self.class_labels)
        if (order == np.arange(self.n_classes)).all():
            return replace(self, names=names)
        if model.relaxed() is not None:
            raise InputError(
                "The model's constraints name the classes by number, so their order is fixed.",
                "List the names in the classes' present order.",
            )
        theta = model.adopt(model, self.theta, np.tile(order, (len(model.prior.sizes), 1)))
        return replace(self.at(model, theta, self.starts), names=names)

    def predict(self, y: Any) -> xr.DataArray:
        """Return the posterior class probabilities of new persons, shaped like `posterior`.

        Args:
            y: Their data, read as the fit's were, with any groups and covariates of the model.
                Waves and indicators that `y` lacks count as missing.
        """
        model = self.model
        for option in model.options.by_value():
            raise InputError(
                f"The fit took {option} as values, so it cannot find those of new persons.",
                "Fit it with the names of columns that were read with the panel.",
            )
        panel = conformed(as_panel(y, self.table_axis), model.panel)
        panel = model.prior.conditions.usable(panel)
        warn(left_out_cautions(panel))
        return replace(self, model=model.on(panel)).posterior

    @property
    def class_labels(self) -> list[Any]:
        """The classes' names, or else their numbers."""
        return list(self.names or range(1, self.n_classes + 1))

    @property
    def labels_by_wave(self) -> list[list[Any]]:
        """A growth mixture has one list, since each person has one class."""
        return [self.class_labels[:size] for size in self.model.prior.sizes]

    @property
    def present(self) -> Bools:
        """(wave, class): false for a class that a wave does not have."""
        return np.arange(self.n_classes) < self.model.prior.sizes[:, None]

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """What each row of `estimates` is."""
        return renamed(self.model.parameters, self.names) if self.names else self.model.parameters

    @property
    def survey(self) -> Survey:
        return self.model.panel.survey

    @property
    def cluster(self) -> Ints | None:
        return self.survey.cluster

    @property
    def loglik(self) -> float:
        return float(self.starts.loglik[0])

    @property
    def converged(self) -> bool:
        return bool(self.starts.converged[0])

    @property
    def n(self) -> int:
        """The number of persons with at least one value."""
        return len(self.model.panel.persons)

    @property
    def n_classes(self) -> int:
        return int(self.model.n_classes)

    @property
    def n_parameters(self) -> int:
        return int(self.model.n_parameters)

    @property
    def few_series(self) -> bool:
        """Whether the evidence lies in the length of the series, and not in their number."""
        n_waves = self.model.packed.exact.slot.shape[1]
        return self.n < n_waves or (n_waves >= LONG_SERIES and self.n < FEW_SERIES)

    @cached_property
    def sample_size(self) -> int:
        """The N of the fit indices: persons or, with few long series, observed person-waves."""
        if self.few_series:
            return int(np.sum(~np.isnan(self.model.panel.values).all(axis=2)))
        return self.n

    @property
    def indices(self) -> dict[str, float]:
        return fit_indices(self.loglik, self.n_parameters, self.sample_size)

    @property
    def rounded(self) -> list[Any]:
        """The indicators whose tied scores stand for intervals."""
        return list(self.model.grids)

    @property
    def remarks(self) -> list[str]:
        """What the data decided about the model, as sentences."""
        remarks = [describe_ties(self.model.grids, exact=not self.model.blurs)]
        if self.few_series:
            remarks.append(
                f"With so few series, the indices count {self.sample_size:,} observations, and "
                "there are no robust standard errors: intervals use the ordinary ones."
            )
        if not self.survey.simple and self.survey.features != "clusters":
            remarks.append(f"Standard errors and tests allow for the {self.survey.features}.")
        return [remark for remark in remarks if remark]

    @cached_property
    def casewise(self) -> Casewise:
        return Likelihood(self.model).casewise(self.theta)

    @cached_property
    def entropy(self) -> float:
        """Relative entropy of whole paths, as Mplus reports it; NaN for one class."""
        return self.casewise.entropy(self.model.prior.sizes, self.survey)

    @cached_property
    def class_shares(self) -> Floats:
        """(wave, class): the mean posterior, with any weights."""
        return self.survey.weighted(self.casewise.posterior).mean(axis=0)

    @property
    def smallest_class(self) -> float:
        """The smallest class's expected share, averaged over waves that have the same classes."""
        if self.model.prior.unequal:
            return float(self.class_shares[self.present].min())
        return float(self.class_shares.mean(axis=0).min())

    @cached_property
    def inference(self) -> Inference:
        """Casewise scores and the observed information, in the working parameters."""
        return infer(self.model, self.theta, threads=self.starts.threads)

    @property
    def scaling(self) -> float:
        """The MLR correction factor, near 1 if the model is right and the sample a simple one."""
        return self.inference.scaling(self.survey)

    @cached_property
    def identified(self) -> bool:
        """Whether the estimates are a strict maximum. A model too large to tell passes."""
        with suppress(LimitError):
            if self.n * self.model.size <= SMALL_SCORES:
                return self.inference.identified
            threads = self.starts.threads
            return infer(self.model, self.theta, casewise=False, threads=threads).identified
        return True

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each parameter with its ML and sandwich standard error; none if held on a boundary."""
        warn([] if self.inference.identified else [cautions.UNIDENTIFIED])
        table = tabulate(self.model, self.theta, self.inference)
        table.index = self.parameters.index.rename(table.index.name)
        if self.survey.weights is not None:  # A weighted likelihood's curvature is no precision.
            table["se"] = table["se_robust"]
        # The sandwich takes its spread from the persons' scores, which for one person is zero.
        return table.assign(se_robust=np.nan) if self.few_series else table

    def intervals(self, level: float = 0.95, *, robust: bool = True) -> pd.DataFrame:
        """Wald intervals: on the log scale for variances, and Wilson's kind for probabilities."""
        robust = robust and not self.few_series
        return intervals(self.estimates, self.model.parameters["kind"], self._behind, level, robust)

    @property
    def standard_errors(self) -> pd.Series:
        """Those that `intervals` rest on: the robust ones, unless the series are too few."""
        return self.estimates["se" if self.few_series else "se_robust"]

    @property
    def working_covariance(self) -> Floats:
        """As `covariance`, for the free entries of `theta`."""
        return self.inference.covariance if self.few_series else self.inference.robust(self.survey)

    @property
    def covariance(self) -> pd.DataFrame:
        """The sampling covariance of `estimates`, which `intervals` rest on."""
        jacobian, names = derivatives(self.model, self.theta, self.inference), self.parameters.index
        return pd.DataFrame(jacobian @ self.working_covariance @ jacobian.T, names, names)

    @property
    def effects(self) -> pd.DataFrame:
        """Each covariate's slope in logits, with its odds ratio, a 95% interval for that, and p."""
        slopes = (self.parameters["kind"] == "slope").to_numpy()
        estimate, se = self.estimates["estimate"][slopes], self.standard_errors[slopes]
        table = with_odds(wald(estimate, se, self.survey.degrees_of_freedom))
        table["against"] = np.array(self.class_labels)[self.parameters["reference"][slopes]]
        return table[["against", "estimate", "se", "odds_ratio", "low", "high", "p"]]

    @cached_property
    def _behind(self) -> Floats:
        return persons_behind(self.model, self.theta, self.casewise.posterior)

    @property
    def vacant(self) -> Bools:
        """For each parameter, whether it is a transition out of a class that nobody is in."""
        return (self.model.parameters["kind"] == "transition").to_numpy() & (self._behind < VACANT)

    @property
    def quick_flags(self) -> list[Caution]:
        """The cautions that take no pass over the data, which a fit warns of as it returns."""
        return self.data_flags + cautions.of_search(self)

    @property
    def data_flags(self) -> list[Caution]:
        """The cautions that hold for any number of classes."""
        return cautions.of_data(self.model)

    @property
    def flags(self) -> list[Caution]:
        """Reasons for caution: sentences, each with a `code`."""
        return self.quick_flags + cautions.of_estimates(self) + cautions.tiny_class(self)

    @property
    def swayed(self) -> bool:
        """Whether a wild score enters as it is. On a tied scale it is only the last level."""
        names, grids = self.model.panel.indicators[self.model.wild[:, 2]], self.model.grids
        return any(name not in grids or not grids[name].whole for name in names.tolist())

    @property
    def proper(self) -> bool:
        """Whether no variance is negative or the like, and no class is a copy or one answer."""
        return not any(flag.code in ("improper", "copied_class") for flag in self.quick_flags)

    @property
    @abstractmethod
    def posterior(self) -> xr.DataArray: ...

    @property
    @abstractmethod
    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of variables, the correlation within classes that is left unexplained."""

    @property
    @abstractmethod
    def analysis(self) -> str:
        """The model's name in the field."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def _tables(self) -> dict[str, xr.DataArray]:
        """Return what is printed, by its heading."""

    def _repr_html_(self) -> str:
        return notebook("\n".join(self._head()), rounded(self.estimates))

    def _labelled(self, values: Any, *dims: str, **labels: Any) -> xr.DataArray:
        """Label an array; a dimension without `labels` runs over persons, waves or classes."""
        panel, classes = self.model.panel, self.class_labels
        labels = {"person": panel.persons[panel.distinct], "wave": panel.waves} | labels
        values = values[panel.distinct] if dims[0] == "person" else values
        return xr.DataArray(values, {dim: labels.get(dim, classes) for dim in dims}, dims)

    def _head(self) -> list[str]:
        dropped = len(self.model.panel.dropped)
        lines = [
            self.title,
            f"{self.n} persons" + (f" ({dropped} more had no values)" if dropped else ""),
            f"log-likelihood {self.loglik:.3f}, {self.n_parameters} parameters",
            ", ".join(f"{name} {value:.1f}" for name, value in self.indices.items()),
        ]
        if self.n_classes > 1:
            starts = self.starts
            lines.append(
                f"entropy {self.entropy:.3f}; {starts.n_at_best} of {len(starts.loglik)} final "
                f"starts at the best ({starts.n_drawn} drawn, {starts.n_discarded} discarded)"
            )
        return [*lines, *self.remarks, *(f"Caution: {flag}" for flag in self.flags)]

    def __repr__(self) -> str:
        lines = self._head()
        for name, table in self._tables().items():
            lines += ["", name, array_text(table)]
        if self.model.prior.n_slopes and self.n_classes > 1:
            effects = self.effects.to_string(float_format="{:.3f}".format)
            lines += ["", "Effects of covariates", effects]
        return "\n".join(lines)
