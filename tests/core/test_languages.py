"""In another language, pictures and tables state the same facts, and no English is left."""

import base64
import html
import re
import textwrap
import unicodedata

import pytest
from IPython.utils.capture import capture_output
from pseudo_language import plain_words, scrambled

from autograd_viz.magics.cell import MagicCell
from autograd_viz.magics.trace import follow
from autograd_viz.render.trace.stepper import Stepper
from autograd_viz.render.trace.view import TraceView

# Labels have one letter, so that every longer word must be torch's.
SETUP = """
    import autograd_viz as av
    x, w = (torch.ones(2, requires_grad=True) for _ in "xw")
    y, z = x * x, torch.arange(6.0)
    G, D = nn.Linear(2, 2), nn.Linear(2, 1)
    o = torch.optim.SGD([D.weight])
    M = nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(12)))
    class F(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, t: t.clone())
"""
CODE = re.compile(
    r"\w*Backward\d*|(?:float|int|complex)\d+|Add|Addmm|Exp|Mul|Sum|Tanh|View"
    r"|Div|Slice|Squeeze|Unsqueeze|nan|inf"
    r"|Linear|Sequential|AccumulateGrad|NotImplemented|ZeroDivisionError|division|by|zero"
    r"|weight|bias|backward|grad|detach|None|cpu|meta|torch|sparse_coo|kB"
)
LOOKS = [
    "f = G(x); l = D(f.detach()).sum(); av.graph(l, f, G, D, o)",
    "l = (y.detach() * w + x.detach() * w).sum(); av.graph(l, x, y, detail='ops')",
    "l = y.detach(); av.graph(l, y)",
    "av.graph(x, w)",
    "l = (y * y.exp()).sum(); y.detach().zero_(); av.graph(l)",
    "l = y.sum(); l.backward(); av.graph(l)",
    "l = F.apply(y) + w; av.graph(l)",
    "l = x // 2; av.graph(l)",
    "M[3].requires_grad_(False); l = M(x).sum(); av.graph(l, M, G)",
    "a, b, c = z[:2], z[1:4].numpy(), z[3:]; av.memory(a, b, c)",
    "d, s, m = y.data, z.to_sparse(), z.to('meta'); av.memory(y, d, s, m, z)",
    "c = torch.ones(999) * 1j; d, e = c.conj(), c[::2]; av.memory(c, d, e)",
    "av.memory(M, {'t': M[0][0].weight})",
    "d, n, v = x.data, x.detach().numpy(), x[:1]; av.compare(x, x, d, n, v, y)",
    "D(x).backward(); x.grad.zero_(); G.requires_grad_(False); av.grads(G, D, o, x, y, z)",
    "M(x).sum().backward(); av.grads(M, w)",
]


@pytest.fixture
def evaluate(shell):
    shell.run_cell(textwrap.dedent(SETUP)).raise_error()

    def run(code):
        result = shell.run_cell(code)
        result.raise_error()
        return result.result

    return run


def shown(page):
    """The words of some HTML, and of the pictures in it."""
    images = [base64.b64decode(each).decode() for each in re.findall('base64,(.*?)"', page)]
    return html.unescape(re.sub("<style>.*?</style>|<[^>]*>", " ", " ".join([page, *images])))


def english(text):
    """A word that was shortened to fit is not counted."""
    words = plain_words(re.sub(r"\w*…\w*", " ", text))
    return {word for word in words if not CODE.fullmatch(word)}


def normal(text):
    return unicodedata.normalize("NFKC", text)


@pytest.mark.parametrize("look", LOOKS)
def test_a_picture_or_table(evaluate, look):
    *before, call = look.split("; ")
    evaluate("\n".join(before))
    plain = evaluate(call)
    with scrambled():
        other = evaluate(call)
        text, sentence, page = str(other), other.sentence, other._repr_html_()
    assert english(text + shown(page)) == set()
    assert normal(sentence) == normal(plain.sentence)
    for attribute in ("reached", "unreached", "doubtful", "unknown"):
        assert getattr(other, attribute, None) == getattr(plain, attribute, None)
    if not hasattr(plain, "reached"):  # wider words may fold a graph further
        assert normal(text) == normal(str(plain))


@pytest.mark.parametrize(
    "code",
    [
        "y.register_hook(torch.neg); l = (y * x[:1] + y * 0 / 0).sum(); av.backward(l, w, z)",
        "M[5][0].bias.register_hook(torch.neg); l = M(x).sum(); av.backward(l, M, G)",
    ],
)
def test_a_backward_pass(evaluate, code):
    with scrambled():
        done = evaluate(code)
        pages = [shown(page._repr_html_()) for page in (*done.steps, done)]
        assert english(" ".join([str(done), *pages])) == set()


def test_a_trace_and_its_controls(evaluate, shell):
    cell = "for i in (1, 0):\n    e = D(x).exp()\n    e.data += 1\n    e.backward()\n    1 / i"
    trace, _ = follow(MagicCell(shell, "trace", cell))
    with scrambled(), capture_output() as captured:
        view = TraceView(trace)
        text, stepper = str(view), Stepper(view)
        pages = [view.html(number) for number in range(len(trace.steps))]
        stepper.show()
        stepper.switches[0].value = stepper.switches[1].value = False
    labels = [each.description for each in (stepper.back, stepper.next, *stepper.switches)]
    still = captured.outputs[0].data["text/html"]
    seen = " ".join([text, *labels, *map(shown, [*pages, still])])
    assert english(seen) <= plain_words(" ".join(trace.lines))
    assert normal(text) == normal(str(TraceView(trace)))
    assert "<img" not in stepper.picture.value and "<table" in stepper.picture.value


@pytest.mark.parametrize(
    "call", ["av.graph(y, G, open='?')", "av.graph(y, open=1)", "av.memory(x).save('?')"]
)
def test_an_error(evaluate, call):
    with scrambled(), pytest.raises((TypeError, ValueError)) as caught:
        evaluate(call)
    assert english(str(caught.value)) == set()
