"""What holds for the practice device alone. Runs only with PRACTICE_DEVICE=1."""

import gc
import multiprocessing
import os
import weakref

import processes
import pytest
import torch
from torch.utils.data import DataLoader

import autograd_viz as av

pytestmark = pytest.mark.skipif(
    os.environ.get("PRACTICE_DEVICE") != "1", reason="would register the device in this process"
)


def test_asking_again_changes_nothing(device):
    x = torch.randn(3, device=device)
    assert av.practice_device() == device == torch.device("practice:0")
    assert not torch.equal(torch.randn(3, device=device), x)


def test_it_never_passes_for_real_hardware(device):
    assert not torch.ones(1, device=device).is_cuda
    assert torch.accelerator.current_accelerator(check_available=True) is None


def test_a_seed_gives_other_numbers_than_on_the_cpu(device):
    assert torch.rand(5, device=device).tolist() != torch.rand(5).tolist()


def test_there_is_only_one(device):
    for make in (lambda to: torch.ones(1, device=to), torch.ones(1).to):
        with pytest.raises(RuntimeError, match="there is no practice:1"):
            make("practice:1")


def test_bytes_live_as_long_as_a_view_of_them_and_no_longer(device):
    x = torch.arange(4, device=device)
    view, owner = x[2:].data, weakref.ref(x.untyped_storage().host)
    del x
    gc.collect()
    assert view.tolist() == [2, 3]
    del view
    assert owner() is None


@pytest.mark.parametrize(
    "make",
    [
        lambda device: torch.eye(2, device=device).to_sparse(),
        lambda device: torch.eye(2).to_sparse().to(device),
        lambda device: torch.quantize_per_tensor(torch.eye(2, device=device), 1, 0, torch.qint8),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_other_layouts_are_refused_clearly(device, make):
    with pytest.raises(NotImplementedError, match="dense tensors only"):
        make(device)


def test_autocast_warns_and_keeps_the_dtype(device):
    x = torch.ones(2, 2, device=device)
    with pytest.warns(UserWarning, match="Disabling autocast"), torch.autocast(device.type):
        assert (x @ x).dtype == torch.float32


def test_another_librarys_cpu_operator_runs(device):
    @torch.library.custom_op("practice_test::twice", mutates_args=(), device_types="cpu")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy() * 2)

    result = twice(torch.ones(2, device=device))
    assert result.device == device and result.tolist() == [2, 2]


def test_a_function_mode_does_not_see_the_work_inside(device):
    class Log(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **(kwargs or {}))

    seen = []
    with Log():
        torch.ones(2, device=device).exp()
    assert seen == ["ones", "exp"]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{"pin_memory": True}, {"num_workers": 1}])
def test_cpu_loaders_work_as_before(device, options):
    batches = DataLoader(torch.arange(4), batch_size=2, **options)
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3]]


def test_cpu_tools_work_as_before(device):
    with torch.random.fork_rng():
        inside = torch.rand(2)
    assert torch.equal(torch.rand(2), inside) and not inside.is_pinned()
    with torch.profiler.profile() as profile:
        inside.exp()
    assert "aten::exp" in [event.name for event in profile.events()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_can_still_run_backward(device):
    def backward():
        torch.ones(2, requires_grad=True).sum().backward()

    backward()
    child = multiprocessing.get_context("fork").Process(target=backward)
    child.start()
    child.join(processes.LIMIT_SECONDS)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_worker_cannot_use_the_device(device, batch_size):
    data = torch.ones(4, 2, device=device)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    with pytest.raises(RuntimeError, match="in forked subprocess"):
        next(iter(DataLoader(data, batch_size, **options)))
