"""The table of rules. Each looks at one kind of node and may return a `Hit`."""

from . import (  # noqa: F401
    dtypes,
    internals,
    python2,
    renamed,
    scalars,
    shapes,
    signatures,
    stricter,
    training,
    variables,
    volatile,
)
from .table import NOT_CAUGHT, RULES, Hit, Rule

__all__ = ["NOT_CAUGHT", "RULES", "Hit", "Rule"]
