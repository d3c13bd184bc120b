"""What the search needs from a measurement model.

A model is a NamedTuple that implements these two functions; see `profiles.py` for one. Its
`theta` is its own part of the parameters, with probabilities in place of their roots.
"""

import inspect
from collections.abc import Callable
from typing import Any, cast

from numba.extending import overload

from ..arrays import Floats
from ..jit import INNER_OPTIONS, Function

VARIANCE_FLOOR = 1e-4  # of the sample's; below it a class has collapsed onto a few values
EMPTY = 0.5  # A class with fewer expected observations has emptied.


def coefficients(measure: Any, theta: Floats, coef: Floats) -> bool:
    """Fill `coef` (group, class, feature) from the parameters; return if they are admissible."""
    raise NotImplementedError("only kernels can call this")


def maximise(measure: Any, theta: Floats, stats: Floats, step: Floats, gradient: Floats) -> bool:
    """Fill in the M-step's change to `theta` and the log-likelihood's gradient at `theta`.

    Both arrive as zeros, right after `coefficients` at the same `theta`. A probability needs
    only its derivative. Return false if a class has emptied.
    """
    raise NotImplementedError("only kernels can call this")


def implements(generic: Callable[..., bool], measure: type) -> Callable[[Function], Function]:
    """Choose this function by the type of its first argument, when the caller is compiled.

    Passing the function itself to the search would keep numba from caching it.
    """

    def register(function: Function) -> Function:
        def choose(*kinds: Any) -> Function | None:
            return function if kinds[0].instance_class is measure else None

        choose.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        overload(generic, jit_options=cast(Any, INNER_OPTIONS), strict=False)(choose)
        return function

    return register
