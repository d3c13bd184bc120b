"""Arithmetic that a user types. It is read and never run, since a cube may hold it."""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from scipy.special import logit

from ..conditions.tables import suggest
from ..errors import InputError

LONGEST = 1000  # characters
FUNCTIONS: dict[str, Any] = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt, "logit": logit}
OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
}


class Formula:
    """A name that is no single word stands in braces: logit({transition(1 to 2)})."""

    def __init__(self, text: str, known: Collection[str]) -> None:
        self.text, self.names, self._known = text, list[str](), known
        self._braced = re.findall(r"\{(.*?)\}", text)
        places = iter(range(len(self._braced)))
        plain = re.sub(r"\{.*?\}", lambda _: f" _{next(places)} ", text).replace("^", "**")
        try:
            if len(text) > LONGEST:
                raise self._unreadable()
            self._value = self._read(ast.parse(plain.strip(), mode="eval").body)
        except (SyntaxError, RecursionError, OverflowError):
            raise self._unreadable() from None
        if not self.names:
            raise InputError(f"The formula {text!r} names nothing.", suggest("", known))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        with np.errstate(all="ignore"):
            return self._value(values)

    def _read(self, node: ast.expr) -> Callable[[Any], Any]:
        match node:
            case ast.Constant(int() | float() as number):
                constant = float(number)
                return lambda values: constant
            case ast.Name(word):
                braced = {f"_{place}": name.strip() for place, name in enumerate(self._braced)}
                if (name := braced.get(word, word)) not in self._known:
                    cause = f"The formula {self.text!r} names {name}, which is not known."
                    raise InputError(cause, suggest(name, self._known))
                self.names.append(name)
                return lambda values: values[name]
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                function, arguments = OPERATORS[type(sign)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                function, arguments = OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(word), [argument], []) if word in FUNCTIONS:
                function, arguments = FUNCTIONS[word], [argument]
            case _:
                raise self._unreadable()
        parts = list(map(self._read, arguments))
        return lambda values: function(*(part(values) for part in parts))

    def _unreadable(self) -> InputError:
        return InputError(
            f"The formula {self.text!r:.100} cannot be read.",
            f"Use numbers, + - * / ^, {', '.join(FUNCTIONS)}, and names; a name with brackets or "
            "spaces stands in braces.",
        )
