"""CSS lengths as numbers, with the arithmetic of calc(), min(), max() and clamp()."""

import ast
import operator
import re
from collections.abc import Callable

WINDOW = 800  # pixels; the width at which the reader is taken to see the message
USUAL_FONT = 16.0  # pixels

_LENGTH = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d{1,2})?)([a-z%]*)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "rem": 16}
_OF_FONT = {"em": 1, "ex": 0.5, "ch": 0.5, "%": 0.01}
_OF_WINDOW = dict.fromkeys(("vw", "vh", "%"), WINDOW / 100)
_FORMULA = re.compile(r"(?:calc|min|max|clamp)\((?>(?:[^()]|\((?>(?:[^()]|\([^()]*+\))*)\))*)\)")
_OPERATIONS: dict[object, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    "calc": float,
    "min": min,
    "max": max,
    "clamp": lambda least, wanted, most: max(least, min(wanted, most)),
}


def share(value: str) -> float:
    found = _LENGTH.match(value)
    return abs(float(found[1])) / (100 if found[2] == "%" else 1) if found else 1


def pixels(value: str, of_window: bool = True) -> float | None:
    found = _LENGTH.fullmatch(value)
    if not found:
        return None
    number, unit = float(found[1]), found[2]
    if unit in _OF_WINDOW or (unit == "" and not of_window):  # as in line-height: 1.4
        return number * _OF_WINDOW.get(unit, USUAL_FONT)
    return number * _PIXELS.get(unit, USUAL_FONT)


def font_size(value: str, outer: float) -> float:
    found = _LENGTH.fullmatch(value)
    if not found:
        return outer if value in ("inherit", "unset", "smaller", "larger") else USUAL_FONT
    if found[2] in _OF_FONT:
        return min(float(found[1]) * _OF_FONT[found[2]] * outer, 999)
    return pixels(value) or 0


def worked_out(style: str) -> str:
    """With the result in place of each of its first formulas."""
    return _FORMULA.sub(_result, style, 3)


def _result(formula: re.Match[str]) -> str:
    text = formula[0][:80]
    units = {unit for _, unit in _LENGTH.findall(text)} - {""}
    is_mixed = len(units) > 1
    numbers = _LENGTH.sub(lambda term: str(pixels(term[0]) if is_mixed else float(term[1])), text)
    try:
        value = _value(ast.parse(numbers, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, LookupError, ArithmeticError):
        return formula[0]
    return f"{value:.3f}{'px' if is_mixed else ''.join(units)}"


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(float(number)):
            return number
        case ast.UnaryOp(sign, operand):
            return _OPERATIONS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right):
            return _OPERATIONS[type(sign)](_value(left), _value(right))
        case ast.Call(ast.Name(name), arguments):
            return _OPERATIONS[name](*map(_value, arguments))
    raise ValueError
