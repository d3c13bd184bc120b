"""What the search needs from a measurement model.

A model is a NamedTuple that implements these two functions; see `items.py` for one. Its
`theta` is its own part of the parameters, with probabilities in place of their roots. `Joint`
makes one model of several families of indicators.

With a random intercept, the *trait*, the E-step's classes are each of the model's classes at each
of the trait's nodes, with the node changing slowest. Without one there is one node, at zero.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from numba.extending import overload

from ..arrays import Floats
from ..jit import INNER_OPTIONS, Function, tiny

COLLAPSED, NARROW, WIDE = range(3)
# Variances, as shares of the sample's. Under the first, single precision no longer holds a class's
# density, and under the second double precision does not.
NARROWNESS, COLLAPSING = 2e-4, 1e-12
EMPTY = 0.5  # A class with fewer expected observations has emptied.


def coefficients(measure: Any, theta: Floats, coef: Floats) -> int:
    """Fill `coef` (group, class, feature); grade the tightest class as WIDE, NARROW or worse."""
    raise NotImplementedError("only kernels can call this")


def maximise(measure: Any, theta: Floats, stats: Floats, step: Floats, gradient: Floats) -> bool:
    """Fill in the M-step's change to `theta` and the log-likelihood's gradient at `theta`.

    Both arrive as zeros, right after `coefficients` at the same `theta`. A probability needs
    only its derivative, as `simplex.to_roots` takes it. Return false if a class has emptied.
    """
    raise NotImplementedError("only kernels can call this")


@tiny
def loading_step(gradient: float, information: float) -> float:
    """Newton's step, kept short, since far from the optimum a logit or a logarithm overshoots."""
    return max(-0.5, min(0.5, gradient / (abs(information) + 1e-9)))


def implements(
    generic: Callable[..., Any], measure: type, **options: Any
) -> Callable[[Function], Function]:
    """Choose this function by the type of its first argument, when the caller is compiled.

    Passing the function itself to the search would keep numba from caching it.
    """

    def register(function: Function) -> Function:
        def choose(*kinds: Any) -> Function | None:
            return function if kinds[0].instance_class is measure else None

        choose.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        overload(generic, jit_options=cast(Any, INNER_OPTIONS | options), strict=False)(choose)
        return function

    return register


class Joint(NamedTuple):
    """Two families that are independent within a class. The second may be a Joint itself."""

    first: Any
    second: Any
    split: int  # where the second's parameters begin


@implements(coefficients, Joint)
def _coefficients(measure: Joint, theta: Floats, coef: Floats) -> int:
    width = coefficients(measure.first, theta[: measure.split], coef)
    return min(width, coefficients(measure.second, theta[measure.split :], coef))


@implements(maximise, Joint)
def _maximise(measure: Joint, theta: Floats, stats: Floats, step: Floats, gradient: Floats) -> bool:
    i = measure.split
    return maximise(measure.first, theta[:i], stats, step[:i], gradient[:i]) and maximise(
        measure.second, theta[i:], stats, step[i:], gradient[i:]
    )
