"""`autograd-viz migrate` on files as people save them, and the result as a notebook shows it."""

import ast
import json
import os
import re
import sys

import processes
import pytest
from IPython.core.inputtransformer2 import TransformerManager

import autograd_viz as av
from autograd_viz.cli import main

OLD = """\
import torch
model = torch.nn.Linear(2, 2)
def f(t):
    x = torch.autograd.Variable(t.cuda(async=True), volatile=True)  # COMMENT
    return model(x).sum().data[0]
"""
NEW = """\
import torch
model = torch.nn.Linear(2, 2)
def f(t):
    with torch.no_grad():
        x = t.cuda(non_blocking=True).detach()  # COMMENT
        return model(x).sum().item()
"""
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.replace("COMMENT", "é").encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "form feed": lambda text: f"\f\n# a\u2028b\n{text}".encode(),
    "shift-jis": lambda text: f"# coding: shift_jis\n{text}".replace("COMMENT", "表示").encode(
        "sjis"
    ),
    "euc-kr": lambda text: f"# 한글 coding: euc-kr\n{text}".replace("COMMENT", "평가").encode(
        "euc-kr"
    ),
    "cp932 twins": lambda text: b"# coding: cp932\n# \x87\x90\n" + text.encode(),
}


@pytest.fixture
def migrate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(["migrate", *arguments]), *capsys.readouterr())


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_write_keeps_the_way_a_file_was_saved(saved, tmp_path, migrate):
    path = tmp_path / "old.py"
    path.write_bytes(saved(OLD))
    path.chmod(0o750)
    mode = path.stat().st_mode
    assert migrate("--write", "old.py")[0] == 0
    assert (path.read_bytes(), path.stat().st_mode) == (saved(NEW), mode)
    written = path.stat().st_mtime_ns
    migrate("--write", "old.py")
    assert (path.stat().st_mtime_ns, os.listdir()) == (written, ["old.py"])


def test_without_write_it_prints_a_diff_and_runs_nothing(tmp_path, migrate):
    source = OLD + "open('ran', 'w')\n"
    (tmp_path / "old.py").write_text(source)
    status, out, _ = migrate(".")
    assert status == 1
    assert "+        return model(x).sum().item()\n" in out
    assert "Add --write to change 1 file." in out
    assert (os.listdir(), (tmp_path / "old.py").read_text()) == (["old.py"], source)


def test_lines_count_in_the_file_as_it_lies_on_disk(tmp_path, migrate):
    path = tmp_path / "old.py"
    path.write_text("x = torch.ones(1)\nx = Variable(x)\nx.volatile = True\n")
    for flags in [(), ("--write",)]:
        status, out, _ = migrate("--json", *flags, "old.py")
        (warning,) = [finding for finding in json.loads(out) if finding["severity"] == "warning"]
        assert (status, warning["file"]) == (1, "old.py")
        assert path.read_text().splitlines()[warning["line"] - 1] == "x.volatile = True"


BAD_FILES = [
    ("a.py", b"x = 1\nprint 'hello'\n", "line 2: Python 2 syntax"),
    ("a.py", b"try: pass\nexcept E, e:\n  pass\nprint x\n", "Python 2 syntax"),
    ("a.py", b"if a:\n\tb\n        c\n", "tabs and spaces"),
    ("a.py", b"x = (\n", "line 1: syntax error"),
    ("a.py", b"x = 1\n# \x95\x5c\n", "line 2: not valid utf-8"),
    ("a.py", b"# coding: nonsense\n", "unknown encoding"),
    ("a.py", "x = 1".encode("utf-16"), "UTF-16"),
    ("a.py", b"x = 1\0", "null bytes"),
    ("a.py", b"torch = " + b"[" * 190 + b"]" * 190, "more than 150 levels"),
    ("a.py", b"torch = " + b"(" * 5000 + b")" * 5000, "more than 150 levels"),
    ("a.py", b"torch = 1" + b" + 1" * 40_000, "more than 150 levels"),
    ("a.py", b"x = 1\n" * 100_000, "more than 200,000 characters"),
    ("a.ipynb", b"{", "JSON is broken"),
    ("a.ipynb", b"[]", "no list of cells"),
    ("a.ipynb", b'{"worksheets": []}', "format 3"),
    (
        "a.ipynb",
        b'{"cells": [{"cell_type": "code", "source": "print 1"}]}',
        "cell 1, line 1: Python 2",
    ),
]


@pytest.mark.parametrize(("name", "data", "cause"), BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_a_bad_file_is_named_and_does_not_stop_the_others(name, data, cause, tmp_path, migrate):
    (tmp_path / name).write_bytes(data)
    (tmp_path / "z.py").write_text(OLD)
    status, out, err = migrate("--write", "--json", ".")
    assert status == 2 and name in err and cause in err
    assert {finding["file"] for finding in json.loads(out)} == {"z.py"}
    assert ((tmp_path / name).read_bytes(), (tmp_path / "z.py").read_text()) == (data, NEW)


def test_a_missing_path_and_an_empty_folder_are_errors(migrate):
    status, _, err = migrate("missing.py", ".")
    assert status == 2 and "missing.py: No such file" in err and "no .py or .ipynb" in err


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, migrate, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "old.py").write_text(OLD)
    monkeypatch.setattr(os, "fsync", full_disk)
    status, _, err = migrate("--write", "old.py")
    assert status == 2 and "No space left" in err
    assert (os.listdir(), (tmp_path / "old.py").read_text()) == (["old.py"], OLD)


def test_a_read_only_file_is_left_untouched(tmp_path, migrate):
    path = tmp_path / "old.py"
    path.write_text(OLD)
    path.chmod(0o444)
    status, _, err = migrate("--write", "old.py")
    assert (status, path.read_text()) == (2, OLD) and "old.py: the file is read-only" in err


def test_a_folder_that_cannot_be_read_does_not_stop_the_others(tmp_path, migrate, monkeypatch):
    def scandir(path, real=os.scandir):  # root can read any folder, whatever its mode
        if os.path.basename(path) == "locked":
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    for folder in ("locked", "open"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "old.py").write_text(OLD)
    monkeypatch.setattr(os, "scandir", scandir)
    status, _, err = migrate("--write", ".")
    assert status == 2 and "locked: Permission denied" in err
    assert (tmp_path / "open" / "old.py").read_text() == NEW


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_link_to_itself_is_named(tmp_path, migrate):
    (tmp_path / "loop.py").symlink_to("loop.py")
    status, _, err = migrate("loop.py")
    assert status == 2 and "loop.py: Too many levels of symbolic links" in err


REPEATS = """\
a = Variable(t).cuda()
b = first.data[0]
c = Variable(t).cuda()
d = second.data[0]
e = third.data[0]
torch.gesv(a, b)
"""


def test_what_needs_doing_comes_first_and_a_note_is_said_once(tmp_path, migrate):
    (tmp_path / "a.py").write_text(REPEATS)
    (tmp_path / "b.py").write_text("x.cuda()\ntorch.potri(u)\n")
    out = migrate("a.py", "b.py")[1]
    told = re.findall(r"^(\w\.py:\d: \w+|  Also .*|--- .*)", out, re.MULTILINE)
    assert told == [
        "a.py:6: warning",
        "b.py:2: warning",
        "a.py:2: note",
        "  Also on lines 4, 5.",
        "a.py:1: note",
        "  Also on line 3.",
        "  Also in b.py, line 1.",
        "--- a.py",
        "a.py:1: rewrite",
    ]
    findings = json.loads(migrate("--json", "a.py")[1])
    assert [finding["line"] for finding in findings] == [1, 1, 2, 3, 3, 4, 5, 6]


def test_the_result_folds_its_notes_as_text_and_as_a_page():
    result = av.migrate(REPEATS)
    for shown in (str(result), result._repr_html_()):
        parts = ["is gone", "is a scalar", "Also on lines 4, 5.", "no CUDA GPU", "detach"]
        assert sorted(parts, key=shown.index) == parts
        assert shown.count("is a scalar") == shown.count("no CUDA GPU") == 1
    assert len(result.findings) == 8


def test_environments_and_hidden_folders_are_skipped(tmp_path, migrate):
    for folder in ("env", ".ipynb_checkpoints", "src"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "old.py").write_text(OLD)
    (tmp_path / "env" / "pyvenv.cfg").touch()
    migrate("--write", ".")
    assert [p.parent.name for p in tmp_path.glob("*/old.py") if p.read_text() == NEW] == ["src"]


def test_variable_is_followed_through_a_star_import_and_stays_importable(tmp_path, migrate):
    helper = "from torch.autograd import Variable\n"
    (tmp_path / "model.py").write_text(helper + "a = Variable(t)\n")
    (tmp_path / "train.py").write_text("from model import *\nb = Variable(t)\n")
    (tmp_path / "gui.py").write_text("from tkinter import *\nc = Variable(t)\n")
    migrate("--write", ".")
    assert (tmp_path / "model.py").read_text() == helper + "a = t.detach()\n"
    assert (tmp_path / "train.py").read_text() == "from model import *\nb = t.detach()\n"
    assert "Variable(t)" in (tmp_path / "gui.py").read_text()


def notebook(*sources):
    output = {"output_type": "stream", "name": "stdout", "text": ["Variable(t) 表示\n"]}
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["loss.data[0]"]}] + [
        {
            "cell_type": "code",
            "metadata": {"x": 1.0},
            "outputs": [output],
            "source": source.splitlines(True),
        }
        for source in sources
    ]
    return {"cells": cells, "metadata": {"kernelspec": {"language": "python"}}, "nbformat": 4}


@pytest.mark.parametrize(
    "layout", [{"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}]
)
def test_a_notebook_is_one_program_and_only_its_code_changes(layout, tmp_path, migrate):
    same = ["", "%%bash\necho Variable(t)", "files = !ls\ntorch.ones?\ns = ('%d'\n% 1)\n# end"]
    before = [
        "%matplotlib inline\nimport torch\nfrom torch.autograd import Variable as V",
        "%%time\nfor t in ts:\n    !echo 表示\n    loss = f(V(t))\n    loss.backward()\n",
        "print(loss.sum().data[0])\nx.volatile = True",
    ]
    after = [
        before[0],
        before[1].replace("V(t)", "t.detach()"),
        "print(loss.sum().item())\nx.volatile = True",
    ]
    path = tmp_path / "old.ipynb"
    path.write_bytes(json.dumps(notebook(*before, *same), **layout).encode())
    _, out, _ = migrate("--write", "--json", "old.ipynb")
    assert path.read_bytes() == json.dumps(notebook(*after, *same), **layout).encode()
    last = json.loads(out)[-1]
    assert (last["file"], last["line"], last["message"][:7]) == ("old.ipynb", 2, "Cell 4:")


@pytest.mark.parametrize(
    "cell",
    [
        "!echo one \\\n    Variable(t)\nx = OLD",
        "\n    a = 1\n\n    x = OLD\n",
        "    for a in b:\r\n        !echo \\\r\n        two\r\n        x = OLD",
        ">>> for a in b:\n...     x = OLD",
        "In [1]: x = OLD",
        "a.b, c = %time f(1,\\\n  2)\nx = OLD",
        "%%time\n  a = 1\n  x = OLD",
        "?torch.ones\n/print 1\ntorch.*ones*?\nx = OLD",
        "s = '''\n!not a command\n'''\n!echo it's (open\nx = OLD",
        "x = OLD\nawait f(x)",
    ],
)
def test_any_cell_that_ipython_reads_is_migrated_in_place(cell, tmp_path, migrate):
    before, after = (cell.replace("OLD", code) for code in ("Variable(t)", "t.detach()"))
    ast.parse(TransformerManager().transform_cell(before))
    path = tmp_path / "old.ipynb"
    path.write_text(json.dumps(notebook("pip install torch", before)))
    assert migrate("--write", "old.ipynb")[0] == 0
    assert json.loads(path.read_text()) == notebook("pip install torch", after)
    assert av.migrate(before).source == after


def test_an_import_stays_while_a_magic_uses_it():
    imports = "from torch.autograd import Variable\n%time f(Variable(t))\n"
    result = av.migrate(imports + "Variable(t)")
    assert result.source == imports + "t.detach()"
    assert result.findings[0].kind == "magic"


def test_the_result_shows_the_users_text_as_text():
    result = av.migrate("x = Variable(t)  # <script>\nprint(loss['<img>'].data[0])\n")
    html = result._repr_html_()
    assert "&lt;script&gt;" in html and "<script" not in html and "<img" not in html
    assert "+x = t.detach()  # <script>" in str(result)
    assert str(result).endswith("1 rewrite. Left for you: 0 warnings and 1 note.")


def test_bad_arguments_name_the_cause(tmp_path):
    with pytest.raises(TypeError, match="source code as a str"):
        av.migrate(tmp_path)
    with pytest.raises(ValueError, match="line 1: Python 2 syntax"):
        av.migrate("print 'x'")


def test_the_command_needs_no_torch(tmp_path):
    (tmp_path / "old.py").write_text(OLD)
    code = (
        "import sys; sys.modules['torch'] = None; from autograd_viz.cli import main; exit(main())"
    )
    done = processes.run([sys.executable, "-c", code, "migrate", "--write", tmp_path], check=False)
    assert (done.returncode, (tmp_path / "old.py").read_text()) == (0, NEW)
