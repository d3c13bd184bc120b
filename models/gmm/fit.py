"""Growth mixtures: classes of persons, each with its own trajectory."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...cautions import Caution, warn
from ...errors import FitError, InputError
from ...kernels.arrays import Floats
from ...panels.panel import as_panel
from ...panels.sampling import sampled
from ..growth.constraints import in_words as constraints_in_words
from ..growth.fit import improper_cautions, proper_remarks
from ..growth.proper import BOUNDARY
from ..growth.sample import Sample
from ..mixture.constraints import CLASS_ORDER
from ..mixture.fit import MixtureFit
from ..mixture.inference import Inference, infer
from ..mixture.residuals import bivariate_residuals
from ..options import Effort, GmmOptions, Sampling, takes
from .model import GmmModel
from .outcome import Outcome
from .parameters import named_classes
from .proper import HeldInference, best_proper, cone_of


class GmmFit(MixtureFit[GmmModel]):
    """Classes are numbered from 1, by their mean intercept, lowest first.

    If a constraint names a class, the numbers are those with which it fits best.
    """

    @classmethod
    def specify(cls, y: Any, times: Any = None, **options: Any) -> GmmModel:
        panel = sampled(as_panel(y, "wave"), **Sampling.take(options))
        how = GmmOptions(**options)
        return GmmModel(Outcome.of(panel, times, how), 1, how)

    @classmethod
    def prepare(cls, y: Any, classes: list[Any], options: dict[str, Any]) -> GmmModel:
        model, most = super().prepare(y, classes, options), max(classes)
        if (named := max(named_classes(model.options), default=0)) > most * (most > 1):
            raise InputError(
                f"A constraint names class {named}, but "
                + (f"there are only {most}." if most > 1 else "a lone class has no number.")
            )
        return model

    @classmethod
    def search(cls, model: GmmModel, *arguments: Any) -> Self:
        fit = super().search(model, *arguments)
        if model.options.solution == "best":
            return fit
        if fit.best_proper is None:
            cause = f"No proper {model.n_classes}-class solution was found: {fit.improper[0]}."
            raise FitError(cause, "Try fewer classes, or fewer factors in $random.", random=...)
        return fit.best_proper

    def _by_class(self, values: Any, *dims: str) -> xr.DataArray:
        factors = self.model.curve.factors
        return self._labelled(
            np.array(values), "class", *dims, factor=factors, other_factor=factors
        )

    @property
    def sample(self) -> Sample:
        return self.model.sample

    @cached_property
    def curves(self) -> Floats:
        """(class, parameter): each class's estimates, in the order of a growth curve's."""
        values = self.model.table.in_user_units(self.theta[self.model.own])
        return values.reshape(self.n_classes, -1)[:, self.model.curve.named]

    @property
    def times(self) -> Floats:
        return self.model.curve.times

    @property
    def proportions(self) -> xr.DataArray:
        """(class,); with covariates, the mean over persons."""
        return self._by_class(self.model.chain(self.theta)[0])

    @property
    def means(self) -> xr.DataArray:
        """(class, factor): the mean intercept, slope and so on."""
        return self._by_class(self.curves[:, : self.model.n_factors], "factor")

    @property
    def factor_covariance(self) -> xr.DataArray:
        """(class, factor, other_factor)."""
        matrices = [self.model.curve.factor_covariance(each) for each in self.curves]
        return self._by_class(matrices, "factor", "other_factor")

    @property
    def residual_variances(self) -> xr.DataArray:
        """(class, wave)."""
        return self._by_class(self.model.curve.residual_variances(self.curves), "wave")

    @property
    def posterior(self) -> xr.DataArray:
        """(person, class)."""
        return self._labelled(self.casewise.posterior[:, 0], "person", "class")

    @property
    def classes(self) -> xr.DataArray:
        """(person,): each person's most likely class."""
        modal = self.casewise.posterior[:, 0].argmax(axis=1)
        return self._labelled(np.array(self.class_labels)[modal], "person")

    @property
    def improper(self) -> list[str]:
        """Negative variances and the like, in words; empty for a proper solution."""
        faults = [self.model.curve.improper(each) for each in self.model.recorded(self.theta)]
        common = [fault for fault in faults[0] if all(fault in each for each in faults)]
        return common + [
            f"in class {k}, {fault}"
            for k, each in zip(self.class_labels, faults, strict=True)
            for fault in each
            if fault not in common
        ]

    @cached_property
    def best_proper(self) -> Self | None:
        """The best fit without negative variances or correlations past 1; None if there is none."""
        if not self.improper:
            return self
        found = best_proper(self.model, self.theta, self.starts)
        return None if found is None else type(self)(*found)

    @cached_property
    def bounded(self) -> bool:
        """Whether it lies on the boundary of proper solutions, with no constraint to say so."""
        curve = self.model.curve
        for terms in self.model.recorded(self.theta):
            spread: Any = np.linalg.eigvalsh(curve.spread(terms)) if self.model.random else []
            if abs(np.r_[spread, terms[curve.blocks.residuals]]).min() < 1e-9:
                return bool(len(cone_of(self.model).faces(self.theta, whole=False)))
        return False

    @cached_property
    def inference(self) -> Inference:
        plain = infer(self.model, self.theta, threads=self.starts.threads)
        return (
            HeldInference(**vars(plain), model=self.model, theta=self.theta)
            if self.bounded
            else plain
        )

    @cached_property
    def identified(self) -> bool:
        return self.inference.identified if self.bounded else super().identified

    @cached_property
    def bivariate_residuals(self) -> pd.DataFrame:
        model, sample = self.model, self.sample
        posterior = self.survey.weighted(self.casewise.posterior[:, 0])[sample.rows]
        errors, implied = [], []
        for terms, shares in zip(model.curves(self.theta), posterior.T, strict=True):
            means, loadings = sample.implied(terms)
            errors.append(np.where(sample.seen, sample.y.T - means, np.nan))
            # Each pair of waves gets the mean covariance of those who have both.
            own = loadings * sample.seen[..., None]
            left = shares[:, None, None] * own @ model.curve.spread(terms)
            pairs = (sample.seen.T * shares @ sample.seen).clip(1e-300)
            shared = np.tensordot(left, own, ([0, 2], [0, 2])) / pairs
            implied.append(shared + np.diag(model.curve.residual_variances(terms)))
        # Every person appears once for each class, with that class's errors.
        weights = (np.eye(self.n_classes)[:, None] * posterior).reshape(-1, 1, self.n_classes)
        values = np.concatenate(errors)[:, None]
        return bivariate_residuals(values, model.panel.waves, weights, np.array([implied]))

    @property
    def quick_flags(self) -> list[Caution]:
        flags = super().quick_flags + improper_cautions(self.improper) + [BOUNDARY] * self.bounded
        if self.model.names_classes and (np.diff(self.model.standard_order(self.theta)) < 0).any():
            flags += [CLASS_ORDER] * (not self.model.keeps_order)
        return flags

    @property
    def remarks(self) -> list[str]:
        unused = f"{self.sample.unused:,} scores without a time or a covariate were left out."
        return super().remarks + [unused] * bool(self.sample.unused) + proper_remarks(self)

    def trajectories(self, times: ArrayLike | None = None) -> Floats:
        """Return (class, time): the mean curves at the waves, or at other time scores.

        Covariates stand at everyone's means.
        """
        return self.model.curve.trajectory(self.model.curves(self.theta), times)

    @property
    def analysis(self) -> str:
        return "Growth mixture"

    @property
    def title(self) -> str:
        return f"{self.analysis}: {self.n_classes} classes, {self.model.curve.shape}"

    @property
    def description(self) -> str:
        """What the model assumes, in sentences."""
        model, options = self.model, self.model.options
        phrases = model.curve.structure + ["no variance of the factors"] * (not model.random)
        sentences = [f"The curves have {model.curve.shape}, with {'; '.join(phrases)}."]
        if self.n_classes > 1:
            sentences.append(f"The classes differ in {model.table.differences} only.")
        if names := model.prior.covariates(0).names:
            sentences.append(f"The class is regressed on {', '.join(names)}.")
        return " ".join(sentences + constraints_in_words(options.fixed, options.equal))

    def _tables(self) -> dict[str, xr.DataArray]:
        model, blocks = self.model, self.model.curve.blocks
        tables = {"Proportions": self.proportions, "Means": self.means}

        def add(name: str, table: xr.DataArray, block: slice) -> None:
            tables[name] = table if model.table.by_class[block].any() else table[0]

        names = np.array(model.curve.names)
        for heading, kind, block in (
            ("Effects", "effect", slice(blocks.on_factors.start, blocks.on_outcome.stop)),
            ("Loadings", "loading", blocks.loadings),
        ):
            if any(own := [term.kind == kind for term in model.curve.table if term.name]):
                table = self._labelled(self.curves[:, own], "class", "term", term=names[own])
                add(heading, table, block)
        if model.prior.n_slopes and self.n_classes > 1:
            logits = pd.Series(model.reported(self.theta), model.parameters.index)
            logits = logits[model.parameters["kind"].isin(["intercept", "slope"])]
            tables["Logits against class 1"] = xr.DataArray(logits.rename_axis("term"))
        if model.random and model.curve.random:
            plural = "s" * bool(model.table.by_class[blocks.spreads].any())
            add(f"Factor covariance{plural}", self.factor_covariance, blocks.spreads)
        add("Residual variances", self.residual_variances, blocks.residuals)
        return tables


@takes(GmmOptions, Sampling)
def fit_gmm(
    y: Any,
    n_classes: int,
    times: Any = None,
    degree: int = GmmOptions.degree,
    residuals: Any = GmmOptions.residuals,
    *,
    starts: int = Effort.starts,
    finals: int = Effort.finals,
    seed: Any = 0,
    threads: int | None = None,
    **options: Any,
) -> GmmFit:
    """Fit a growth mixture by full-information maximum likelihood.

    Args:
        y, times: As in `fit_growth`.
        starts, finals, seed, threads: As in `fit_lta`.

    Raises:
        FitError: if no start reaches an admissible solution.
    """
    options |= {"times": times, "degree": degree, "residuals": residuals}
    fit = GmmFit.of(y, n_classes, options, starts, finals, seed, threads)
    warn(fit.quick_flags)
    return fit
