"""Each suggested replacement gives the old call's result."""

import re

import pytest
import torch

import autograd_viz as av

SETUP = """\
import torch
import torch.nn.functional as F
A = torch.tensor([[4.0, 1], [1, 3]])
B = torch.tensor([[1.0], [2]])
U = torch.tensor([[2.0, 0.5], [0, 2.75**0.5]])
x = torch.tensor([[1.0, 2], [3, 4]])
"""
UNEVEN = "A = x\n"
LU = "LU, pivots = torch.tensor([[[3, 4], [1 / 3, 2 / 3]]]), torch.IntTensor([[2, 2]])\n"
INVERSE = [[3 / 11, -1 / 11], [-1 / 11, 4 / 11]]
TALL = "A, B = torch.tensor([[1.0, 0], [1, 1], [1, 2]]), torch.tensor([[1.0], [2], [4]])\n"

# The old call, and what its documentation says that it gives (its first result, if it has two).
REMOVED = [
    (UNEVEN + "torch.gesv(B, A)", [[0], [0.5]]),
    (UNEVEN + "torch.solve(B, A)", [[0], [0.5]]),
    (UNEVEN + "torch.symeig(A)", [0, 5]),
    (UNEVEN + "torch.eig(A)", [[-0.3723, 0], [5.3723, 0]]),
    (TALL + "torch.gels(B, A)", [[5 / 6], [1.5]]),
    (TALL + "torch.lstsq(B, A)", [[5 / 6], [1.5]]),
    ("torch.potrf(A)", [[2, 0.5], [0, 1.6583]]),
    ("A.potrf()", [[2, 0.5], [0, 1.6583]]),
    ("torch.pstrf(A)", [[2, 0.5], [0, 1.6583]]),
    ("torch.potrs(B, U)", [[1 / 11], [7 / 11]]),
    ("torch.potri(U)", INVERSE),
    (UNEVEN + "torch.trtrs(B, A)", [[0], [0.5]]),
    ("A = torch.ones(2, 2)\ntorch.matrix_rank(A)", 1),
    ("A = x[None]\ntorch.btrifact(A)", [[[3, 4], [1 / 3, 2 / 3]]]),
    (LU + "B = B[None]\ntorch.btrisolve(B, LU, pivots)", [[[0], [0.5]]]),
    ("signal_ndim = 1\ntorch.fft(x, signal_ndim)", [[4, 6], [-2, -2]]),
    ("signal_ndim = 1\ntorch.ifft(x, signal_ndim)", [[2, 3], [-1, -1]]),
    ("signal_ndim = 1\ntorch.rfft(x, signal_ndim)", [[[3, 0], [-1, 0]], [[7, 0], [-1, 0]]]),
    ("signal_ndim = 2\ntorch.rfft(x, signal_ndim)", [[[10, 0], [-2, 0]], [[-4, 0], [0, 0]]]),
    (
        "x, signal_ndim, signal_sizes = torch.tensor([[6, 0], [-1.5, 0.75**0.5]]), 1, (3,)\n"
        "torch.irfft(x, signal_ndim, signal_sizes=signal_sizes)",
        [1, 2, 3],
    ),
    ("mask, source = x > 2, A\nx.masked_copy(mask, source)", [[1, 2], [4, 1]]),
    ("indices = torch.tensor([1])\nx.index(indices)", [[3, 4]]),
    ("start, end, step = 0, 3, 1\ntorch.range(start, end)", [0.0, 1, 2, 3]),
    ("start, end, step = 0, 1, 0.25\ntorch.range(start, end, step)", [0, 0.25, 0.5, 0.75, 1]),
    ("start, end, step = 0, 1, 0.6\ntorch.range(start, end, step)", [0, 0.6]),
    ("a, b = torch.LongTensor([7, -7]), 2\na / b", [3, -3]),
    ("a, b = torch.LongTensor([7, -7]), 2\na // b", [3, -3]),
]


def advice(program):
    """The pieces of code in the fix for the last line, and the names of the lines before it."""
    finding = av.migrate(SETUP + program).findings[0]
    exec(SETUP + program.rpartition("\n")[0], scope := {})
    return re.findall(r"`([^`]+)`", finding.fix), scope


def assert_gives(result, old):
    torch.testing.assert_close(result.double(), torch.tensor(old).double(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("program", "old"), REMOVED)
def test_the_code_in_a_fix_gives_the_old_result(program, old):
    pieces, scope = advice(program)
    exec("\n".join(piece for piece in pieces if piece.startswith("dims =")), scope)
    result = eval(pieces[0], scope)
    result = result[0] if isinstance(result, tuple) else result
    assert_gives(torch.view_as_real(result) if result.is_complex() else result, old)


def test_a_semidefinite_matrix_gets_a_factor_too():
    (cholesky, *steps), scope = advice("A = torch.tensor([[1.0, 2], [2, 4]])\ntorch.pstrf(A)")
    with pytest.raises(torch.linalg.LinAlgError):
        eval(cholesky, scope)
    exec("\n".join(steps), scope)
    assert_gives(scope["U"].T @ scope["U"], [[1, 2], [2, 4]])


ROW = "r = torch.tensor([[[[0.0, 3]]]])\n"
GRID = ROW + "g = torch.tensor([[[[0.5, 0]]]])\n"
MASK = "m = torch.ByteTensor([1, 0])\n"
# The old line, the line with the fix (whose quoted part is marked), and the old result.
ARGUMENTS = [
    ("F.dropout(x)", "F.dropout(x, `training=False`)", [[1, 2], [3, 4]]),
    ("torch.arange(1, 3)", "torch.arange(1, 3, `dtype=torch.float`) / 4", [0.25, 0.5]),
    (
        ROW + "F.upsample(r, (1, 4), mode='bilinear')",
        "F.`interpolate`(r, (1, 4), mode='bilinear', `align_corners=True`)",
        [[[[0, 1, 2, 3]]]],
    ),
    (
        ROW + "F.upsample_bilinear(r, (1, 4))",
        "F.`interpolate`(r, (1, 4), `mode='bilinear', align_corners=True`)",
        [[[[0, 1, 2, 3]]]],
    ),
    (
        ROW + "F.upsample_nearest(r, (1, 4))",
        "F.`interpolate`(r, (1, 4), `mode='nearest'`)",
        [[[[0, 0, 3, 3]]]],
    ),
    (GRID + "F.grid_sample(r, g)", "F.grid_sample(r, g, `align_corners=True`)", [[[[2.25]]]]),
    ("(x > 1) + (x > 3)", "(x > 1)`.long()` + (x > 3)", [[0, 1], [1, 2]]),
    (MASK + "~m", "~m`.bool()`", [0, 1]),
    ("-(x > 3)", "-(x > 3)`.float()`", [[0, 0], [0, -1]]),
    ("x / x.sum(1).expand_as(x)", "x / x.sum(1, `keepdim=True`)", [[1 / 3, 2 / 3], [3 / 7, 4 / 7]]),
    ("torch.dot(x, x)", "torch.dot(x`.reshape(-1)`, x.reshape(-1))", 30),
    (
        "output, target = B, torch.ones(2)\nF.mse_loss(x.sum(1, True), target)",
        "F.mse_loss(output, `target.view_as(output)`)",
        0.5,
    ),
    ("x[:, 0] = torch.zeros(2, 1)", "torch.zeros(2, 1)`.squeeze(1)`", [0, 0]),
]


@pytest.mark.parametrize(("program", "fixed", "old"), ARGUMENTS)
def test_the_argument_in_a_fix_gives_the_old_result(program, fixed, old):
    pieces, scope = advice(program)
    assert set(re.findall(r"`([^`]+)`", fixed)) <= set(pieces)
    assert_gives(eval(fixed.replace("`", ""), scope), old)


REWRITTEN = [
    ("F.mse_loss(x, A, size_average=False)", 15),
    ("F.l1_loss(x, A, reduce=False)", [[3, 1], [2, 1]]),
    ("F.softmax(torch.ones(2, 4))[0]", [0.25] * 4),
    ("F.softmax(torch.ones(2, 4, 1))[0, 0]", [0.5]),
    ("torch.linspace(0, 99)[1]", 1),
    ("torch.logspace(0, 0.99)[1]", 10**0.01),
    ("torch.eye(2).multinomial()", [[0], [1]]),
    ("x.add(2, A)", [[9, 4], [5, 10]]),
    ("x.sub_(2, A)", [[-7, 0], [1, -2]]),
    ("x.addcmul(2, A, A)", [[33, 4], [5, 22]]),
    ("torch.addcdiv(x, 2, A, A)", [[3, 4], [5, 6]]),
    ("1 - (x > 2)", [[1, 1], [0, 0]]),
    (MASK + "x[0].masked_fill(m, 9)", [9, 2]),
    ("torch.cat([x.sum(), A.sum()])", [10, 9]),
    ("torch.cat(seq=[B, B], dimension=1)", [[1, 1], [2, 2]]),
    ("torch.stack(sequence=[x[0], x[1]])", [[1, 2], [3, 4]]),
    ("torch.split(x, split_size=1)[1]", [[3, 4]]),
    ("torch.normal(means=x, std=x * 0)", [[1, 2], [3, 4]]),
    ("(x.t() * 2).view(-1)", [2, 6, 4, 8]),
    ("torch.nn.init.constant(x, 2)", [[2, 2], [2, 2]]),
    (ROW + "F.upsample(r, (1, 4))", [[[[0, 0, 3, 3]]]]),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("program", "old"), REWRITTEN)
def test_a_rewrite_gives_the_old_result_with_no_warning(program, old):
    source = av.migrate(SETUP + "torch.autograd.Variable(x)\n" + program).source
    start, _, last = source.rpartition("\n")
    exec(start, scope := {})
    assert_gives(eval(last, scope), old)
