"""Which rules of a page's style sheets apply to which of its elements, in bounded work."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from mailfilter.message.lengths import WINDOW
from mailfilter.message.style import COMMENT, Declarations, bounded, declarations

_WORK_LIMIT = 60_000  # steps of about half a microsecond
_WORK_OF_SEARCH, _ELEMENTS_SEARCHED_PER_STEP = 20, 16
_RULE_LIMIT = 3000
_CACHED_SIZE = 16_384  # characters
_NESTING_LIMIT = 8
_WIDTH = re.compile(r"(min-|max-|)(?:device-)?width\s*([:<>])=?\s*([0-9]{1,9})[\d.]*(r?em)?")
_NOT_ON_SCREEN = re.compile(
    r"print|speech|aural|braille|handheld|\btv\b|dark|resolution|pixel-ratio\s*:(?!\s*[01]\s*\))"
)
# Runs of rules without a value that may hide, which must not push another past the limit.
_HARMLESS_RULES = re.compile(
    r"(?i)(?<![^{}])(?>(?:[^{}@]{1,300}+\{(?![^{}]{0,300}?(?:none|hidden|white|#[ef]|transparent|"
    r"25\d|\(|:\s*+[-.01]))[^{}]{0,300}+\})+)"
)
_STRING = re.compile(r"\"[^\"\n]*+\"|'[^'\n]*+'")
_SELECTOR = re.compile(r"(?>(?:[^,(]++|\([^()]*+\))+)")
_STEP = re.compile(r"\s*+([>+~]?)\s*+((?>[^\s>+~\[(]++|\[[^\]]*+\]|\([^()]*+\))+)")
# What needs a pointer, is no element, or would cost more than a pass over the page.
_NEVER = re.compile(
    r"::|:(?:hover|active|focus|visited|checked|before|after|has\()|\([^)]*[ ~]\S*[ ~]"
)
_NAME = re.compile(r"[.#][\w-]++(?![\\(])")

Cascade = dict[int, tuple[Declarations, Declarations]]  # by an element's mem_id


class _Rule(NamedTuple):
    steps: list[tuple[str, str]]  # each with the combinator before it
    names: list[str]  # the classes and ids that it needs
    specificity: tuple[int, int, int]  # ids, classes, tags; among equals the later wins
    declared: tuple[Declarations, Declarations]


class TooMuchWork(Exception):
    pass


class Sheets:
    def __init__(self, tree: LexborHTMLParser, size: int) -> None:
        self._tree, self._size = tree, size
        self._found: dict[str, list[LexborNode]] = {}
        self._work = 0
        self.ran_out = False

    def cascade(self, css: str) -> Cascade:
        """The ordinary and the important declarations for each element, the strongest last."""
        matches = []
        rules, self.ran_out = _rules(css) if len(css) > _CACHED_SIZE else _cached_rules(css)
        try:
            for rule in rules:
                if elements := self._select(rule):
                    self._spend(len(elements) * sum(map(len, rule.declared)) // 2)
                    matches.append((rule.specificity, elements, rule.declared))
        except TooMuchWork:
            self.ran_out = True
        applying = defaultdict(list)
        for _, elements, declared in sorted(matches, key=lambda match: match[0]):
            for element in elements:
                applying[element].append(declared)
        return {
            element: each[0] if len(each) == 1 else _together(each)
            for element, each in applying.items()
        }

    def _spend(self, steps: int) -> None:
        self._work += steps
        if self._work > _WORK_LIMIT:
            raise TooMuchWork

    def _select(self, rule: _Rule) -> set[int]:
        """lexbor finds the elements of each step. Its own way between steps has no bound."""
        if not all(map(self._elements, rule.names)):  # most are for classes that the page lacks
            return set()
        chosen: set[int] = set()
        for number, (combinator, step) in enumerate(rule.steps):
            elements = self._elements(step)
            self._spend(1 + len(elements))
            if number:
                elements = [each for each in elements if self._follows(each, combinator, chosen)]
            if not (chosen := {each.mem_id for each in elements}):
                break
        return chosen

    def _elements(self, step: str) -> list[LexborNode]:
        if step not in self._found:
            passes = self._size // 100 + 1 if "nth" in step or "-of-type" in step else 1
            self._spend(_WORK_OF_SEARCH + passes * self._size // _ELEMENTS_SEARCHED_PER_STEP)
            try:
                self._found[step] = self._tree.css(step)
            except (SelectolaxError, UnicodeError):
                self._found[step] = []
        return self._found[step]

    def _follows(self, element: LexborNode, combinator: str, earlier: set[int]) -> bool:
        sideways = combinator in ("+", "~")
        other, steps = element.prev if sideways else element.parent, 1
        while other is not None and other.mem_id not in earlier:
            if combinator in (">", "+") and other.is_element_node:
                other = None
            else:
                other, steps = other.prev if sideways else other.parent, steps + 1
        self._spend(steps)
        return other is not None


def _together(rules: list[tuple[Declarations, Declarations]]) -> tuple[Declarations, Declarations]:
    ordinary, important = zip(*rules, strict=True)
    return bounded(tuple(chain(*ordinary))), bounded(tuple(chain(*important)))


def _rules(css: str) -> tuple[list[_Rule], bool]:
    """Those that apply and bear on visibility, and whether there were too many to read."""
    css = COMMENT.sub("", css).replace("<!--", "").replace("-->", "")
    css = _STRING.sub(lambda text: text[0].replace("{", "").replace("}", ""), css, _RULE_LIMIT)
    is_crowded = css.count("}") >= _RULE_LIMIT
    if is_crowded:
        css = _HARMLESS_RULES.sub("", css, _RULE_LIMIT)
    rules: list[_Rule] = []
    applying = [True]  # for the sheet, and for each @ rule that we are in
    chunks = css.split("}", _RULE_LIMIT)
    for chunk in chunks[:_RULE_LIMIT]:
        *heads, block = chunk.split("{", _NESTING_LIMIT)
        for head in heads:
            head = head.rpartition(";")[2].strip()
            applying.append(applying[-1] and (head[:1] != "@" or _applies(head)))
        if heads and applying[-1] and head[:1] != "@" and any(declared := declarations(block)):
            listed = islice(_SELECTOR.finditer(head), _RULE_LIMIT - len(rules))
            selectors = (each[0].strip()[:300] for each in listed)
            rules += (_rule(each, declared) for each in selectors if not _NEVER.search(each))
        if len(applying) > 1:
            applying.pop()
    return rules, is_crowded or len(rules) >= _RULE_LIMIT


_cached_rules = lru_cache(128)(_rules)  # a sender uses the same sheet day after day


def _rule(selector: str, declared: tuple[Declarations, Declarations]) -> _Rule:
    names = [] if "(" in selector or "[" in selector else _NAME.findall(selector)
    classes = selector.count(".") + selector.count("[") + selector.count(":")
    steps = _STEP.findall(selector)
    tags = sum(step[0].isalpha() for _, step in steps)
    return _Rule(steps, names, (selector.count("#"), classes, tags), declared)


def _applies(head: str) -> bool:
    head = head[:500].lower()
    if head.startswith("@media"):
        return any(map(_is_readers_screen, head.split(",")))
    return head.startswith(("@supports", "@layer"))


def _is_readers_screen(query: str) -> bool:
    matches = not _NOT_ON_SCREEN.search(query)
    for bound, sign, number, unit in _WIDTH.findall(query):
        width = int(number) * (16 if unit else 1)
        matches &= width <= WINDOW if bound == "min-" or sign == ">" else width >= WINDOW
    return matches != ("not" in query.split())
