"""Source as text: its limits, what today's Python cannot parse in it, and edits to it."""

import ast
import io
import re
import tokenize
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, pairwise
from typing import NamedTuple

from . import clock

MAX_CHARACTERS = 200_000
MAX_NESTING = 150

# Valid names that stand in for what is not valid Python, while the rules run.
HIDDEN = "_autograd_viz_"
ASYNC = f"{HIDDEN}async_"
CELL_BREAK = f"{HIDDEN}cell_"

# Each form of Python 2, and something that Python 3 can parse in its place.
_PYTHON_2 = {
    r"((?:^|[:;])\s*)(?:print|exec|raise(?=\s+[\w.]+\s*,))\b(?!\s*[(=.])": r"\1_,",
    r"^(\s*except\b[^:]*),(\s*\w+\s*:)": r"\1 as \2",
    r"<>": "!=",
    r"\b\d+L\b|(?<![.\w])0\d+\b": "1",
    r"\bur(?=[\"'])": "r",
    r"(\blambda\s*|^\s*def \w+\((?:[^()]*,)?\s*)\([\w\s,]*\)": r"\1 _",
}
_UNFINISHED = re.compile(r"never closed|indented block|'except' or|triple-quoted|unexpected EOF")


class CannotMigrate(ValueError):
    """The source cannot be read as Python 3, so it is left as it is."""


class BadLine(CannotMigrate):
    def __init__(self, where: str, line: int, cause: str) -> None:
        super().__init__(where, line, cause)
        self.where, self.line, self.cause = where, line, cause

    def __str__(self) -> str:
        return f"{self.where}, line {self.line}: {self.cause}"


@contextmanager
def time_limit(file: str) -> Iterator[None]:
    try:
        with clock.running():
            yield
    except clock.OutOfTime:
        cause = f"not done after {clock.MAX_SECONDS} seconds of processor time"
        raise CannotMigrate(f"{file}: {cause}; split it into smaller files") from None


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def split_lines(text: str) -> list[str]:
    """As Python counts lines: `str.splitlines` also splits at form feeds and the like."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def apply(text: str, edits: Sequence[Edit]) -> tuple[str, list[int]]:
    """The edited text, and for each of its lines the number of the line that it came from."""
    old_starts = [0, *accumulate(map(len, split_lines(text)))]
    pieces, places, position = [], [], 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[position : edit.start], edit.text]
        places += [(position, True), (edit.start, False)]
        position = edit.end
    pieces.append(text[position:])
    places.append((position, True))
    result, piece_starts = "".join(pieces), [0, *accumulate(map(len, pieces))]
    origins = []
    for start in [0, *accumulate(map(len, split_lines(result)))][:-1]:
        index = bisect_right(piece_starts, start) - 1
        place, copied = places[index]
        origins.append(bisect_right(old_starts, place + copied * (start - piece_starts[index])))
    return result, origins


class Masks:
    """Hides `async=True` and IPython's magics from the parser, and brings them back."""

    def __init__(self) -> None:
        self.hidden: dict[str, str] = {ASYNC: "async"}

    def stand_in(self, code: str) -> str:
        name = f"{HIDDEN}{len(self.hidden)}_"
        self.hidden[name] = code
        return name

    @property
    def mentioned(self) -> set[str]:
        """The names to which a magic may do anything."""
        return set(re.findall(r"\w+", " ".join(self.hidden.values())))

    @property
    def assigned(self) -> set[str]:
        return set(re.findall(r"(\w+)(?=[\w, ]*=[^=])", "\n".join(self.hidden.values())))

    def last_import(self, text: str) -> int:
        """Where the last magic stands that may rebind any global, as `%run` does."""
        runs = (name for name, code in self.hidden.items() if re.match(r"%?(run|store)\b", code))
        return max(map(text.rfind, runs), default=0)

    def restore(self, text: str) -> str:
        """A stand-in that must not count as a statement is written as a comment."""
        return re.sub(rf"#?({HIDDEN}(async|\d+)_)", lambda found: self.hidden[found[1]], text)

    def parseable(self, text: str, where: str) -> str:
        """The text with `async` hidden, line for line. `where` starts any error message."""
        check_limits(text, where)
        return self.without_async(text, where)

    def without_async(self, text: str, where: str) -> str:
        lines = split_lines(text)
        while error := syntax_error(text, where):
            row = min(error.lineno or 1, len(lines)) - 1
            if "async" not in text or (hidden := _hide_async(lines)) == lines:
                raise BadLine(where, row + 1, _cause(error, lines, row, where))
            lines = hidden
            text = "".join(lines)
        return text


def check_limits(text: str, where: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise CannotMigrate(f"{where}: more than {MAX_CHARACTERS:,} characters of code")
    if "\0" in text:
        raise CannotMigrate(f"{where}: not Python source (it has null bytes; is it UTF-16?)")
    if HIDDEN in text:
        raise CannotMigrate(f"{where}: names that start with {HIDDEN} are reserved")


def syntax_error(text: str, where: str) -> SyntaxError | None:
    """Python's own parser goes first: libcst's can overflow the stack on deep nesting."""
    clock.check()
    too_deep = CannotMigrate(f"{where}: nested more than {MAX_NESTING} levels deep")
    try:
        with warnings.catch_warnings(action="ignore"):
            level: list[ast.AST] = [ast.parse(text)]
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise too_deep from None
        return error
    except (RecursionError, MemoryError):
        raise too_deep from None
    except ValueError as error:
        raise CannotMigrate(f"{where}: not Python source ({error})") from None
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return None


def _cause(error: SyntaxError, lines: list[str], row: int, where: str) -> str:
    if isinstance(error, TabError):
        return "tabs and spaces are mixed, which only Python 2 allowed; indent with one of them"
    if _is_python_2(lines, row, where):
        return f"Python 2 syntax ({error.msg}); convert the file to Python 3 first"
    if lines[row][(error.offset or 1) - 1 :].startswith("`"):
        return "syntax error: Python 3 has no backticks; remove them, or use repr()"
    return f"syntax error: {error.msg}"


def _is_python_2(lines: list[str], row: int, where: str) -> bool:
    """Prose and typing errors can look like it too, so the line must parse once it is converted."""
    converted = lines[row]
    for form, stand_in in _PYTHON_2.items():
        converted = re.sub(form, stand_in, converted)
    if converted == lines[row]:
        return False
    error = syntax_error("".join([*lines[:row], converted]), where)
    return error is None or bool(_UNFINISHED.search(error.msg))


def _hide_async(lines: list[str]) -> list[str]:
    """`async` was an ordinary name until Python 3.7."""
    tokens: list[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO("".join(lines), None).readline):
            clock.tick()  # a long run of spaces before a bad character takes quadratic time
            tokens.append(token)
    hidden = list(lines)
    for token, following in reversed(list(pairwise(tokens))):
        if token.string == "async" and following.string not in ("def", "for", "with"):
            row, line = token.start[0] - 1, hidden[token.start[0] - 1]
            hidden[row] = line[: token.start[1]] + ASYNC + line[token.end[1] :]
    return hidden
