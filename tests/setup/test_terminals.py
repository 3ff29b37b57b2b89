"""Every command prints on a terminal that cannot encode a character."""

import os
import sys

import processes
import pytest

from autograd_viz.study.copies import copy_course
from autograd_viz.study.originals import course_folder

WORD = "勾配"


@pytest.mark.parametrize(
    ("arguments", "status", "stream"),
    [
        (["lessons", WORD, "--no-open"], 0, "stdout"),
        (["progress", WORD], 0, "stdout"),
        (["explain", "train.py"], 1, "stdout"),
        (["migrate", "train.py"], 0, "stdout"),
        (["explain", f"{WORD}.py"], 2, "stderr"),
        ([WORD], 2, "stderr"),
    ],
    ids=["lessons", "progress", "explain", "migrate", "an error", "a wrong command"],
)
def test_a_character_that_cannot_be_encoded_is_escaped(tmp_path, arguments, status, stream):
    copy_course(course_folder(), tmp_path / WORD)
    (tmp_path / "train.py").write_text(
        "import torch\nfrom torch.autograd import Variable\n"
        f"Variable(torch.ones(1)).backward()  # {WORD}\n",
        encoding="utf-8",
    )
    done = processes.run(
        [sys.executable, "-m", "autograd_viz", *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert done.returncode == status, done.stderr
    assert WORD.encode("unicode_escape").decode() in getattr(done, stream)
