"""The colours of the picture language.

Everything is drawn on its own white card, so one palette serves light and dark themes.
"""

from typing import NamedTuple


class Tone(NamedTuple):
    line: str  # dark enough for text on `fill` and on white
    fill: str


FLOWS = Tone("#0063a3", "#dcecf7")  # gradient flows
STOPPED = Tone("#59636e", "#eef0f2")  # it does not
HAZARD = Tone("#b53a00", "#fde7d7")  # a cut, or damage
BYTES = Tone("#8a6d00", "#fff7d6")  # stored bytes
GOOD = Tone("#00704a", "#dcf3e8")  # the start of backward; a right answer
CHANGED = Tone("#7a2fb0", "#f1e4fb")  # differs from the step before

INK = "#1f2933"
MUTED = "#525c66"
FAINT = "#8a949e"  # for lines, not for text
PAPER = "#ffffff"
RULE = "#c9d1d9"

FONT = "Helvetica,Arial,sans-serif"
MONO = "Menlo,Consolas,monospace"
