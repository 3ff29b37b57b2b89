"""What `av.backward` costs beside a plain backward pass, before drawing.

    python benchmarks/stepping.py

The two take turns on one thread. Times are medians of CPU time.
"""

import statistics
import time
from collections.abc import Callable

import models
import torch

import autograd_viz as av

ROUNDS = 21


def compare(name: str, model: torch.nn.Module, x: torch.Tensor, *, clears: bool = True) -> None:
    def milliseconds(run: Callable[[torch.Tensor], object]) -> float:
        if clears:
            model.zero_grad()
        loss = model(x).square().mean()
        start = time.process_time()
        run(loss)
        return 1000 * (time.process_time() - start)

    runs = (
        torch.Tensor.backward,
        lambda loss: av.backward(loss, model),
        lambda loss: av.backward(loss, model).svg,
    )
    rounds = [[milliseconds(run) for run in runs] for _ in range(ROUNDS + 1)][1:]
    plain, watched, drawn = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{name}: plain {plain:.1f} ms, av.backward {watched:.1f} ms ({watched / plain:.2f}x), "
        f"with the finished picture {drawn:.0f} ms"
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    resnet, two = models.resnet()
    compare("ResNet-18, 2 images of 64 x 64", resnet, two)
    compare("ResNet-18, 2 images, onto old gradients", resnet, two, clears=False)
    compare("ResNet-18, 8 images of 64 x 64", resnet, torch.randn(8, 3, 64, 64))
    compare("12-layer Transformer of width 32", *models.transformer())
