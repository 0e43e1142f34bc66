"""The two things that a message can be taught as."""

from typing import Literal

Label = Literal["ham", "spam"]
LABELS: tuple[Label, Label] = ("ham", "spam")
