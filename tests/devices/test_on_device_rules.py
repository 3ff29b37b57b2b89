"""What may meet what, what copies and what refuses. Every test must hold on CUDA too."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

MIXED = "Expected all tensors to be on the same device"
CPU = torch.device("cpu")

FACTORIES = {
    "zeros": lambda **on: torch.zeros(2, 3, **on),
    "ones": lambda **on: torch.ones(2, dtype=torch.int16, **on),
    "full": lambda **on: torch.full((2,), 1.5, **on),
    "arange": lambda **on: torch.arange(5, **on),
    "linspace": lambda **on: torch.linspace(0, 1, 5, **on),
    "eye": lambda **on: torch.eye(3, **on),
    "tensor": lambda **on: torch.tensor([[1.0, 2.0]], **on),
    "tensor of a number": lambda **on: torch.tensor(True, **on),
    "tensor of nothing": lambda **on: torch.tensor([], **on),
    "as_tensor": lambda **on: torch.as_tensor(np.arange(3), **on),
    "tril_indices": lambda **on: torch.tril_indices(3, 3, **on),
    "zeros_like": lambda **on: torch.zeros_like(torch.ones(2, **on)),
    "new_ones": lambda **on: torch.zeros(2, **on).new_ones(3),
    "new_tensor": lambda **on: torch.zeros(2, **on).new_tensor([4, 5]),
}


@pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
def test_factories_make_real_values_on_the_device(device, make):
    made = make(device=device)
    assert made.device == device and type(made) is torch.Tensor
    torch.testing.assert_close(made.cpu(), make())


def test_the_device_can_be_named_or_made_the_default(device):
    assert torch.ones(1, device=device.type).device == device
    assert torch.ones(1).to(str(device)).device == device
    with device:
        assert nn.Linear(2, 2)(torch.randn(2)).device == device


def test_a_move_copies_in_both_directions(device):
    x = torch.zeros(2)
    moved = x.to(device)
    back = moved.cpu()
    moved += 1
    assert (x.tolist(), moved.tolist(), back.tolist()) == ([0, 0], [1, 1], [0, 0])
    assert x.device == CPU


def test_a_move_to_where_it_is_returns_the_same_object(device):
    x = torch.zeros(2, device=device)
    assert x.to(device) is x
    assert x.to(device, copy=True).data_ptr() != x.data_ptr()


def test_a_move_keeps_the_layout_and_can_change_the_dtype(device):
    moved = torch.ones(2, 3).t().to(device, torch.float64, non_blocking=True)
    assert (moved.stride(), moved.dtype) == ((1, 3), torch.float64)
    assert moved.to("cpu", non_blocking=True).device == CPU


def test_gradient_flows_back_through_a_move(device):
    weight = nn.Parameter(torch.ones(2))
    moved = weight.to(device)
    assert not moved.is_leaf and not isinstance(moved, nn.Parameter)
    (moved * 3).cpu().sum().backward()
    assert weight.grad.device == CPU and weight.grad.tolist() == [3, 3]


def test_a_module_moves_in_place_with_its_gradients_and_buffers(device):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    model.plain = torch.ones(2)
    weight = model[0].weight
    loss = model(torch.randn(3, 2)).sum()
    loss.backward(retain_graph=True)
    for target in (device, CPU):
        assert model.to(target) is model and model[0].weight is weight
        assert type(weight) is nn.Parameter and weight.is_leaf
        assert weight.device == weight.grad.device == model[1].running_mean.device == target
        assert model.plain.device == CPU


ELEMENTWISE = {
    "add": lambda a, b: a + b,
    "add_": lambda a, b: a.add_(b),
    "multiply": lambda a, b: a * b,
    "compare": lambda a, b: a > b,
    "compare in place": lambda a, b: a.eq_(b),
    "maximum": torch.maximum,
    "mse_loss": F.mse_loss,
}
OTHERS = {
    "matmul": lambda a, b: a @ b,
    "linear": F.linear,
    "cat": lambda a, b: torch.cat([a, b]),
    "where": lambda a, b: torch.where(a > 0, a, b),
    "equal": torch.equal,
    "embedding": lambda a, b: F.embedding(a.long(), b),
    "gather": lambda a, b: a.gather(0, b.long()),
    "index_select": lambda a, b: a.index_select(0, b[0].long()),
    "cross_entropy": lambda a, b: F.cross_entropy(a, b[0].long()),
    "layer_norm": lambda a, b: F.layer_norm(a, (2,), b[0]),
    "out": lambda a, b: torch.mm(a, a, out=b),
}


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("name", ELEMENTWISE | OTHERS)
def test_devices_do_not_mix(device, name, swapped):
    pair = [torch.ones(2, 2, device=device), torch.ones(2, 2)]
    words = f", but found at least two devices, {device} and cpu!" if name in ELEMENTWISE else ""
    with pytest.raises(RuntimeError, match=MIXED + words):
        (ELEMENTWISE | OTHERS)[name](*(pair[::-1] if swapped else pair))


def test_a_layer_names_the_argument_that_stayed_behind(device):
    with pytest.raises(RuntimeError, match=f"mat1 is on cpu, different from other .* on {device}"):
        nn.Linear(2, 2).to(device)(torch.ones(3, 2))


def test_a_convolution_on_the_device_complains_about_types(device):
    on_device = rf"torch\.{device.type}\.FloatTensor"
    with pytest.raises(RuntimeError, match=rf"Input type \({on_device}\).*should be the same"):
        nn.Conv2d(1, 1, 1, bias=False)(torch.ones(1, 1, 2, 2, device=device))


def test_a_convolution_of_one_small_cpu_image_complains_about_devices(device):
    with pytest.raises(RuntimeError, match=f"{MIXED}, but got weight is on {device}"):
        nn.Conv2d(1, 1, 1, bias=False).to(device)(torch.ones(1, 1, 2, 2))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="these are oneDNN's words")
def test_a_convolution_of_a_cpu_batch_complains_about_types(device):
    on_device = rf"torch\.{device.type}\.FloatTensor"
    words = rf"Input type \(torch.FloatTensor\).*{on_device}"
    if torch.__version__ >= "2.15":  # by 2.16, torch compares the devices first
        words += f"|{MIXED}, but got weight is on {device}"
    with pytest.raises(RuntimeError, match=words):
        nn.Conv2d(1, 1, 3, bias=False).to(device)(torch.ones(2, 1, 5, 5))


def test_a_zero_dim_cpu_tensor_counts_as_a_number(device):
    x, two = torch.ones(2, device=device), torch.tensor(2.0, requires_grad=True)
    for result in (x * two, two * x, x.clone().masked_fill_(x > 0, two), x.clone().fill_(two)):
        assert result.device == device and result.tolist() == [2, 2]
    (x * two).sum().backward()
    assert two.grad.device == CPU and two.grad == 2


@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x + torch.ones(1),
        lambda x: x.sum() + torch.ones(2),
        lambda x: torch.tensor(0.0).add_(x.sum()),
        lambda x: torch.stack([x.sum(), torch.tensor(1.0)]),
    ],
    ids=["one element", "0-dim on the device", "written to", "not elementwise"],
)
def test_that_exception_is_narrow(device, mix):
    with pytest.raises(RuntimeError, match=MIXED):
        mix(torch.ones(2, device=device))


TAKE_A_CPU_NUMBER = {
    "maximum": torch.maximum,
    "floor_divide": torch.floor_divide,
    "heaviside": torch.heaviside,
    "shift": lambda x, n: x.long() << n.long(),
    "shift in place": lambda x, n: x.long().__irshift__(n.long()),
    "where": lambda x, n: torch.where(x > 1, n, n),
    "lerp weight": lambda x, n: x.lerp(x * 3, n),
    "addcmul tensor2": lambda x, n: x.addcmul(x, n),
    "clamp_min with out": lambda x, n: torch.clamp_min(x, n, out=torch.empty_like(x)),
}
# What refuses one, and the argument that the error names, if it names any.
REFUSE_A_CPU_NUMBER = {
    "clamp": (lambda x, n: x.clamp(min=n), "got min is on cpu"),
    "clamp_": (lambda x, n: x.clamp_(max=n), "got max is on cpu"),
    "clip": (lambda x, n: x.clip(n, n), "got min is on cpu"),
    "clamp_min": (torch.clamp_min, "got min is on cpu"),
    "clamp_max": (torch.clamp_max, "got max is on cpu"),
    "logaddexp": (torch.logaddexp, "got other is on cpu"),
    "nextafter": (torch.nextafter, "got other is on cpu"),
    "gcd": (lambda x, n: x.long().gcd(n.long()), "got other is on cpu"),
    "complex": (torch.complex, "got imag is on cpu"),
    "polar": (torch.polar, "got angle is on cpu"),
    "clamp with out": (lambda x, n: torch.clamp(x, n, out=torch.empty_like(x)), MIXED),
    "addcdiv": (lambda x, n: x.addcdiv(x, n), MIXED),
    "addcmul tensor1": (lambda x, n: x.addcmul(n, x), None),
    "lerp end": (lambda x, n: x.lerp(n, x), None),
    "binary_cross_entropy": (lambda x, n: F.binary_cross_entropy(x[0] / 2, n / 2), MIXED),
    "mse_loss": (lambda x, n: F.mse_loss(x[0], n), None),
    "smooth_l1_loss": (lambda x, n: F.smooth_l1_loss(x[0], n), None),
    "a mask": (lambda x, n: x.masked_fill(n > 0, 1), "got mask on cpu and self on"),
}


@pytest.mark.parametrize("mix", TAKE_A_CPU_NUMBER.values(), ids=TAKE_A_CPU_NUMBER)
def test_these_take_a_cpu_number(device, mix):
    x, two = torch.tensor([1.0, 5.0]), torch.tensor(2.0)
    result = mix(x.to(device), two)
    assert result.device == device and result.tolist() == mix(x, two).tolist()


@pytest.mark.parametrize(("mix", "words"), REFUSE_A_CPU_NUMBER.values(), ids=REFUSE_A_CPU_NUMBER)
def test_these_refuse_a_cpu_number_although_they_are_elementwise(device, mix, words):
    x, two = torch.tensor([1.0, 5.0], device=device), torch.tensor(2.0)
    assert mix(x, two.to(device)).device == device
    with pytest.raises(RuntimeError, match=words):
        mix(x, two)


def test_a_number_on_the_device_can_be_written_into_a_cpu_tensor(device):
    x, seven = torch.zeros(5), torch.tensor(7.0, device=device, requires_grad=True)
    x[[0, 1]] = seven
    x[torch.arange(5) == 2] = seven
    x.index_fill_(0, torch.tensor([3]), seven)
    assert x.device == CPU and x.tolist() == [7, 7, 7, 7, 0]
    x.sum().backward()
    assert seven.grad.device == device and seven.grad == 4
    with pytest.raises(RuntimeError, match="masked_fill_: Expected inputs to be on same device"):
        x.masked_fill_(x > 0, seven)


def test_several_values_must_be_where_the_indexed_tensor_is(device):
    for target, source in [(CPU, device), (device, CPU)]:
        with pytest.raises(RuntimeError, match=f"{MIXED}, but found at least two devices"):
            torch.zeros(3, device=target)[[0, 1]] = torch.ones(2, device=source)


def test_bernoulli_takes_probabilities_from_anywhere_and_draws_where_it_writes(device):
    def draw(target, source):
        torch.manual_seed(0)
        drawn = torch.empty(50, device=target).bernoulli_(torch.full((50,), 0.5, device=source))
        assert drawn.device == target
        return drawn.tolist()

    assert draw(device, CPU) == draw(device, device) != draw(CPU, device) == draw(CPU, CPU)


@pytest.mark.parametrize(
    "index", [[0, 2], torch.tensor([0, 2]), torch.tensor([True, False, True]), np.array([0, 2])]
)
def test_cpu_indices_are_allowed(device, index):
    x = torch.arange(3.0, device=device)
    assert x[index].device == device and x[index].tolist() == [0, 2]
    x[index] = 7
    assert x.tolist() == [7, 1, 7]


def test_device_indices_can_write_to_a_cpu_tensor_but_not_read_it(device):
    x = torch.zeros(3)
    x[torch.tensor([0, 1], device=device)] = 7
    assert x.tolist() == [7, 7, 0]
    with pytest.raises(RuntimeError, match=r"either on cpu or on the same device .* \(cpu\)"):
        torch.ones(3)[torch.tensor([0, 1], device=device)]


def test_copying_into_a_tensor_crosses_devices(device):
    x, y = torch.zeros(2, 2, device=device), torch.zeros(2, 2)
    x[0] = torch.tensor([1, 2])
    assert y.copy_(x).tolist() == [[1, 2], [0, 0]] and y.device == CPU


def test_a_gradient_must_be_on_its_tensors_device(device):
    with pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device=device, requires_grad=True).grad = torch.ones(2)


@pytest.mark.parametrize("convert", [torch.Tensor.numpy, np.asarray])
def test_numpy_refuses_and_names_the_way_out(device, convert):
    x = torch.ones(2, device=device)
    with pytest.raises(TypeError, match=rf"can't convert {device} .* Use Tensor.cpu\(\)"):
        convert(x)
    assert convert(x.cpu()).tolist() == x.numpy(force=True).tolist() == [1, 1]


def test_numbers_and_text_come_out_without_a_move(device):
    x = torch.tensor([1.5, 2.0], device=device)
    assert (x[0].item(), float(x[1]), bool(x[0]), f"{x[0]:.2f}") == (1.5, 2, True, "1.50")
    assert repr(x) == f"tensor([1.5000, 2.0000], device='{device}')"
    assert "..." in repr(torch.zeros(100, 100, device=device))


RANDOM = {
    "randn": lambda device: torch.randn(50, device=device),
    "randint": lambda device: torch.randint(99, (50,), device=device),
    "randperm": lambda device: torch.randperm(50, device=device),
    "uniform_": lambda device: torch.empty(50, device=device).uniform_(),
    "dropout": lambda device: F.dropout(torch.ones(50, device=device)),
    "multinomial": lambda device: torch.ones(50, device=device).multinomial(9),
}


@pytest.mark.parametrize("draw", RANDOM.values(), ids=RANDOM)
def test_the_device_has_random_numbers_of_its_own(device, draw):
    torch.manual_seed(1)
    first, second, on_cpu = draw(device).tolist(), draw(device).tolist(), draw(CPU).tolist()
    torch.manual_seed(1)
    assert draw(CPU).tolist() == on_cpu
    assert draw(device).tolist() == first != second


def test_a_cpu_generator_is_refused(device):
    with pytest.raises(RuntimeError, match=f"Expected a '{device.type}' device type for generator"):
        torch.randn(2, device=device, generator=torch.Generator())


def saved_and_loaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def test_loading_restores_the_device_unless_map_location_says_otherwise(device):
    x = torch.arange(3.0, device=device)
    for source, map_location, expected in [
        (x, None, device),
        (x, "cpu", CPU),
        (x, {str(device): "cpu"}, CPU),
        (x, lambda storage, _: storage, CPU),
        (x.cpu(), device, device),
        (x.cpu(), device.type, device),
    ]:
        loaded = saved_and_loaded(source, map_location=map_location)
        assert loaded.device == expected and loaded.tolist() == [0, 1, 2]


@pytest.mark.parametrize("duplicate", [saved_and_loaded, copy.deepcopy])
def test_duplicates_keep_what_was_shared_and_share_nothing_with_the_source(device, duplicate):
    x = torch.zeros(4, device=device)
    whole, tail, weight = duplicate([x, x[2:], nn.Parameter(x + 1)])
    tail += 5
    assert (whole.tolist(), x.tolist()) == ([0, 0, 5, 5], [0, 0, 0, 0])
    assert type(weight) is nn.Parameter and weight.device == whole.device == device


def test_a_bare_storage_can_be_made_and_moved(device):
    moved = torch.UntypedStorage([1, 2]).to(device=device)
    assert moved.device == moved.new().device == device and moved.cpu().tolist() == [1, 2]
    assert torch.UntypedStorage(8, device=device).nbytes() == 8


def test_pickle_keeps_the_device(device):
    loaded = pickle.loads(pickle.dumps(torch.arange(2, device=device)))
    assert loaded.device == device and loaded.tolist() == [0, 1]


def test_load_state_dict_copies_values_and_keeps_the_models_device(device):
    source, target = nn.Linear(2, 2), nn.Linear(2, 2).to(device)
    target.load_state_dict(source.state_dict())
    assert target.weight.device == device and target.weight.tolist() == source.weight.tolist()
