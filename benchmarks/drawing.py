"""Time the way from a tensor to SVG, beside torchviz and torchview.

Needs `pip install torchviz torchview`, and for those two a `dot` program on PATH.
Each figure is the median wall time of several rounds, in which the tools take turns.
"""

import gc
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import models
import torch
from IPython.core.interactiveshell import InteractiveShell
from torchview import draw_graph
from torchviz import make_dot

import autograd_viz as av
from autograd_viz.magics.cell import MagicCell
from autograd_viz.magics.trace import follow
from autograd_viz.render.trace.view import TraceView

Job = Callable[[], object]


def in_turn(jobs: dict[str, Job], rounds: int) -> dict[str, float]:
    """Milliseconds for each job that can run at all. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name in list(times):
            gc.collect()  # so that no tool pays for another's garbage
            start = time.perf_counter()
            try:
                jobs[name]()
            except RecursionError:
                del times[name]
            else:
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def tools(model: torch.nn.Module, x: torch.Tensor) -> dict[str, Job]:
    loss = model(x).square().mean()
    names = dict(model.named_parameters())
    return {
        "autograd_viz": lambda: av.graph(loss, model).svg,
        "torchviz": lambda: make_dot(loss, names).pipe(format="svg"),
        # It traces a forward pass of its own, so that is part of its time.
        "torchview": lambda: draw_graph(model, x, roll=True).visual_graph.pipe(format="svg"),
    }


def beside_other_tools() -> None:
    for build, rounds in (
        (models.mlp, 31),
        (models.resnet, 15),
        (models.unet, 15),
        (models.lora, 9),
        (models.transformer, 9),
        (models.rnn, 11),
    ):
        times = in_turn(tools(*build()), rounds)
        ours = times.pop("autograd_viz")
        others = [
            f"{name} {times[name]:.0f} ms ({times[name] / ours:.1f}x)"
            if name in times
            else f"{name} RecursionError"
            for name in ("torchviz", "torchview")
        ]
        print(f"{build.__name__:12} autograd_viz {ours:.1f} ms, {', '.join(others)}")


def ten_times_the_nodes() -> None:
    for build, size in (models.rnn, 200), (models.rnn, 800), (models.transformer, 12):
        jobs = {str(n): tools(*build(n))["autograd_viz"] for n in (size, 10 * size)}
        small, large = in_turn(jobs, 9).values()
        print(
            f"{build.__name__}({size}) {small:.1f} ms, {build.__name__}({10 * size}) "
            f"{large:.1f} ms ({large / small:.1f}x)"
        )


def memory_of_a_large_tensor() -> None:
    def look(x: torch.Tensor) -> Job:
        return lambda: av.memory(x, x[::2], x.detach()).svg

    jobs = {"24 B": look(torch.ones(6)), "4 kB": look(torch.ones(1000))}
    in_turn(jobs, 1)
    jobs["1 GB"] = look(torch.ones(250_000_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = ", ".join(f"{size} {ms:.2f} ms" for size, ms in in_turn(jobs, 51).items())
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    print(f"memory(): {times}; peak memory grew by {grown} kB")


def stepper_redraw() -> None:
    shell = InteractiveShell.instance()
    model, x = models.mlp()
    shell.push({"model": model, "x": x, "opt": torch.optim.SGD(model.parameters())})
    loop = "for _ in range(5):\n opt.zero_grad()\n y = model(x)\n y.sum().backward()\n opt.step()"
    view = TraceView(follow(MagicCell(shell, "trace", loop))[0])
    steps = {str(n): partial(view.html, n) for n in range(len(view.trace.steps))}
    print(f"slowest step of a stepper: {max(in_turn(steps, 3).values()):.0f} ms")


def import_time() -> None:
    program = """
import time, torch
marks = [time.perf_counter()]
import autograd_viz as av
marks.append(time.perf_counter())
av.graph
marks.append(time.perf_counter())
print(*(1000 * (mark - marks[0]) for mark in marks[1:]))
"""
    command = [sys.executable, "-c", program]
    runs = [subprocess.check_output(command, timeout=300).split() for _ in range(5)]
    bare, loaded = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    print(f"import after torch: {bare:.1f} ms; with graph and memory loaded: {loaded:.0f} ms")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    memory_of_a_large_tensor()  # first, while this tensor sets the peak
    beside_other_tools()
    ten_times_the_nodes()
    stepper_redraw()
    import_time()
