"""The pretend GPU itself, and the parts that compute otherwise on a GPU."""

import copy

import pytest
import torch
import torch.nn.functional as F

from auricle.encoders import FastEncoder, wav2vec_fast
from auricle.nn import to_device
from support import noise, pretend_gpu, small_config
from support.pretend_runs import in_own_process, run_named_test


def waits_of(action):
    before = len(pretend_gpu.waits)
    action()
    return [wait.partition(":")[0] for wait in pretend_gpu.waits[before:]]


@in_own_process
def test_it_refuses_what_cuda_refuses():
    host, device = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
    for mistake in (
        lambda: device + host,
        lambda: torch.cat([host, device]),
        lambda: torch.nn.Linear(2, 2)(device),
        lambda: host[device[0].long()],
        lambda: device.index_select(0, host[0].long()),
        lambda: torch.zeros(()).add_(device.sum()),
        lambda: torch.randn(2, device="cuda", generator=torch.Generator()),
    ):
        with pytest.raises(RuntimeError, match=r"same device|generator"):
            mistake()
    with pytest.raises(TypeError, match="numpy"):
        device.numpy()
    allowed = (device * torch.tensor(3.0))[torch.tensor([1])]
    assert allowed.is_cuda and allowed.tolist() == [[3.0, 3.0]]


@in_own_process
def test_it_counts_waits_and_float64_products():
    host, device = torch.ones(2), torch.ones(2, device="cuda")
    for read in (device[0].item, device.tolist, device.cpu, device.nonzero, lambda: bool(device[0])):
        assert waits_of(read) == ["read"]
    assert waits_of(lambda: device[device > 0]) == waits_of(lambda: host.copy_(device)) == ["read"]
    for sending in (host.cuda, lambda: torch.tensor([1], device="cuda"), lambda: device[[0, 1]]):
        assert waits_of(sending) == ["copy"]
    assert waits_of(lambda: device.new_tensor([1.0])) == waits_of(lambda: device[torch.tensor([0])]) == ["copy"]
    assert waits_of(lambda: (to_device(host, "cuda") * device).requires_grad_().sum().backward()) == []
    with torch.inference_mode():
        assert waits_of(lambda: float(device.sum())) == ["read"]

    assert (device @ device).is_cuda and not pretend_gpu.float64_products
    assert (device.double() @ device.double()).is_cuda and len(pretend_gpu.float64_products) == 1


@in_own_process
def test_it_has_cudas_autocast_and_keeps_tied_weights():
    first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    second.weight = first.weight
    model = torch.nn.Sequential(first, second).cuda()
    with torch.autocast("cuda", torch.float16):
        output = model(torch.ones(1, 2, device="cuda"))
        assert (output.dtype, output.softmax(1).dtype) == (torch.float16, torch.float32)
    output.sum().backward()
    assert first.weight is second.weight and first.weight.grad.is_cuda


def first_layer(conv, norm, waves, lengths):
    """Its output, and the gradients of a fixed random projection of that."""
    conv, norm = (copy.deepcopy(part).to(waves.device) for part in (conv, norm))
    output = torch.matmul(*wav2vec_fast.group_normalised_factors(conv, norm, waves, lengths.to(waves.device)))
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(waves.device)
    gradients = torch.autograd.grad((F.gelu(output) * weights).sum(), [conv.weight, norm.weight, norm.bias])
    return [each.detach().cpu() for each in (output, *gradients)]


@in_own_process
def test_the_first_layer_in_fp32_on_a_gpu_equals_the_cpus_in_float64():
    torch.manual_seed(0)
    conv, norm = torch.nn.Conv1d(1, 512, 10, 5, bias=False), torch.nn.GroupNorm(512, 512)
    torch.nn.init.kaiming_normal_(conv.weight)
    torch.nn.init.normal_(norm.bias)
    hum = 2**0.5 * torch.sin(2 * torch.pi * 50 * torch.arange(8000) / 16000)
    hiss = torch.from_numpy(noise(0.5))
    sounds = {"noise": hiss, "hum": hum, "hum in faint noise": hum + 1e-3 * hiss, "silence": 0 * hum}
    for name, wave in (sounds | {"offset": 0 * hum + 0.3, "16-bit hum": 2e4 * hum}).items():
        waves, lengths = torch.stack([wave, wave.roll(37)]), torch.tensor([8000, 5000])
        expected, found = (first_layer(conv, norm, waves.to(device), lengths) for device in ("cpu", "cuda"))
        errors = [float((a - b).abs().max() / a.abs().max().clamp(min=1)) for a, b in zip(expected, found, strict=True)]
        assert all(error < 1e-3 for error in errors), f"{name}: {errors}"
    assert not pretend_gpu.float64_products


@pytest.mark.parametrize("style", ["group", "layer"])
@in_own_process
def test_the_encoder_gives_the_cpus_gradients_and_never_waits(style):
    from transformers import Wav2Vec2Model

    torch.manual_seed(0)
    on_cpu = Wav2Vec2Model(small_config(style)).train()
    on_gpu = copy.deepcopy(on_cpu).cuda()
    waves, lengths = torch.from_numpy(noise(1.0)).view(2, -1), torch.tensor([8000, 5000])

    def backward(model):
        encoder = FastEncoder(model, gradient_checkpointing=True)
        frames = encoder(to_device(waves, model.device), to_device(lengths, model.device))
        frames[:, :15, 0].square().sum().backward()

    assert waits_of(lambda: backward(on_gpu)) == waits_of(lambda: backward(on_cpu)) == []
    expected, found = (
        torch.cat([weight.grad.cpu().flatten() for weight in model.parameters() if weight.grad is not None])
        for model in (on_cpu, on_gpu)
    )
    assert (found - expected).norm() < 1e-4 * expected.norm()


if __name__ == "__main__":
    run_named_test(globals())
