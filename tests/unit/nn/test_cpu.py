import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck

from auricle.nn import cpu
from auricle.nn.functional import Distances, attention, convolve, dropout
from auricle.nn.int8 import Int8Product


def doubles(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("probability", [0.0, 0.3])
def test_attention_gradcheck(probability, monkeypatch):
    monkeypatch.setattr(cpu, "_SCORES_IN_CACHE", 50)  # two clips, then one
    bias = torch.zeros(3, 1, 1, 4, dtype=torch.float64)
    bias[1, ..., 2:] = -torch.inf

    def attend(*parts):
        torch.manual_seed(1)
        return cpu.Attention.apply(*parts, bias, probability)

    parts = doubles((3, 2, 3, 5), (3, 2, 4, 5), (3, 2, 4, 5))
    assert gradcheck(attend, parts)
    assert torch.allclose(attend(*parts), F.scaled_dot_product_attention(*parts, bias)) == (probability == 0)


def test_attention_dropout_keeps_the_mean():
    torch.manual_seed(0)
    x = torch.randn(4, 4, 300, 8)
    assert cpu.Attention.apply(x * 0, x, torch.ones_like(x), None, 0.25).mean() == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("length", [3, 5, 6, 7, 8, 21, 22, 23, 24])
def test_winograd_weight_gradient_gradcheck(length, monkeypatch):
    monkeypatch.setattr(cpu, "_FRAMES_IN_CACHE", 4)
    monkeypatch.setattr(cpu.WinogradWeightGradient, "suits", lambda weight, stride: True)
    assert gradcheck(lambda *parts: convolve(*parts, stride=2), doubles((2, length, 3), (4, 3, 3), (4,)))


def test_sum_of_squares_gradcheck():
    assert gradcheck(cpu.SumOfSquares.apply, doubles((5, 3)))


@pytest.mark.parametrize(("kernel", "frames"), [(8, 3), (8, 16), (8, 21), (7, 15)])
def test_long_convolution_is_a_convolution(kernel, frames):
    x, taps, scale = doubles((2, frames, 6), (6, 3, kernel), (kernel,))
    expected = F.conv1d(x.mT, taps * scale, padding=kernel // 2, groups=2).mT[:, :frames]
    torch.testing.assert_close(cpu.long_convolution(x, cpu.tap_spectra(taps, scale), kernel, 2, x.dtype), expected)


@pytest.mark.parametrize("probability", [0.001, 0.1, 0.5])
def test_dropout_has_the_exact_rate_and_follows_the_seed(probability):
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(20_000, 200), probability) for _ in range(2))
    assert (first == 0).double().mean() == pytest.approx(probability, abs=6e-4 * (4 * probability) ** 0.5)
    assert first.max() == pytest.approx(1 / (1 - probability))
    torch.manual_seed(0)
    assert torch.equal(first, dropout(torch.ones(20_000, 200), probability)) and not torch.equal(first, second)


def test_an_int8_product_does_not_overflow_and_gives_a_quiet_frame_its_own_scale():
    weight = torch.cat([torch.ones(1, 64), torch.randn(31, 64, generator=torch.Generator().manual_seed(0))])
    rows = torch.cat([torch.ones(1, 64), 1e-6 * weight[1:2], 1e6 * weight[2:3], torch.zeros(1, 64)])
    found, expected = Int8Product(weight, None)(rows), rows @ weight.T
    assert found[0, 0] == pytest.approx(64) and ((found - expected).norm(dim=1) <= 0.03 * expected.norm(dim=1)).all()


@pytest.mark.parametrize(("width", "taps"), [(4, 128), (12, 16), (16, 32), (1, 31)])
def test_narrow_groups_are_convolved_rightly_in_bf16(width, taps):
    generator = torch.Generator().manual_seed(0)
    x, weight = (torch.randn(shape, generator=generator) for shape in ((2, 49, 4 * width), (4 * width, width, taps)))
    expected = torch.nn.functional.conv1d(x.mT, weight, padding=taps // 2, groups=4).mT
    with torch.autocast("cpu", torch.bfloat16):
        found = convolve(x, weight, None, padding=taps // 2, groups=4)
    assert found.dtype == torch.bfloat16 and (found - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize(("taps", "padding"), [(9, 4), (7, 0), (31, 0)])
@pytest.mark.parametrize(("in_bf16", "tolerance"), [(False, 1e-5), (True, 2e-2)])
def test_a_depthwise_convolution_has_the_gradients_of_conv1d(taps, padding, in_bf16, tolerance):
    exact = doubles((3, 50, 96), (96, 1, taps), (96,))
    ours = [each.detach().float().requires_grad_() for each in exact]
    expected = F.conv1d(exact[0].mT, *exact[1:], padding=padding, groups=96).mT
    with torch.autocast("cpu", enabled=in_bf16):
        found = convolve(*ours, padding=padding, groups=96)
    direction = torch.randn_like(expected)
    found.backward(direction.to(found.dtype))
    expected.backward(direction)
    for one, other in [(found, expected), *((a.grad, b.grad) for a, b in zip(ours, exact, strict=True))]:
        assert (one - other).norm() < tolerance * other.norm()


@pytest.mark.parametrize("frames", [3, 40])
def test_the_way_of_other_devices_to_relative_positions_follows_the_definition(frames, monkeypatch):
    monkeypatch.setattr(cpu, "applies_to", lambda tensor: False)
    query, key, value, vectors = parts = doubles(*[(2, 2, frames, 4)] * 3, (9, 4))
    places = torch.arange(frames)
    table = vectors[(places - places[:, None]).clamp(-6, 2) + 6]
    scores = query @ key.mT + torch.einsum("chqw,qkw->chqk", query, table)
    expected = (scores / 2).softmax(-1) @ value
    found = attention(query, key, value, None, 0.0, distances=Distances(vectors, 6))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), parts) for each in (found, expected)))
    with torch.no_grad():
        torch.testing.assert_close(attention(query, key, value, None, 0.0, distances=Distances(vectors, 6)), expected)
