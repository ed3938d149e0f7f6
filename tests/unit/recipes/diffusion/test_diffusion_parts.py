import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

import auricle
from diffusion.bits import standard_error
from diffusion.oddness import Ordinary, shape_bits
from diffusion.ode import Likelihood, Solver, draw_samples, entropy, importance_bound
from diffusion.process import Process, from_levels, reconstruction, spread_times
from diffusion.schedules import GAMMA_0, GAMMA_1, SCHEDULES
from diffusion.spectrograms import Spectrograms
from diffusion.unet import UNet
from experiments.ode_gap import ideal_process

MEAN, DEVIATION = 0.1, 0.25
# z at the end, the integrated divergence, ln p(z0), the entropy of dequantisation, and the integral of alpha^2
KNOWN = {
    "vp": (0.805658, 1.383135, 0.140825, -5.246283, 13.293286),
    "sp": (0.748480, 1.308895, 0.140861, -5.247576, 11.299108),
}
both = pytest.mark.parametrize("name", SCHEDULES)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gaussian(name, prediction="velocity", importance_sampling=True):
    """The process with the best network there is for normal data."""
    schedule = SCHEDULES[name]

    def network(z, gamma, augmented):
        gamma, z = gamma.double()[:, None], z.double()
        alpha, sigma = schedule.alpha_sigma(gamma)
        noise = sigma * (z - alpha * MEAN) / (alpha**2 * DEVIATION**2 + sigma**2)
        return (
            noise if prediction == "noise" else schedule.velocity((z - sigma * noise) / alpha, noise, gamma)
        ).float()

    return Process(network, schedule, prediction, importance_sampling)


@both
@pytest.mark.parametrize(("prediction", "trace"), [("velocity", "hutchinson"), ("noise", "exact")])
def test_the_gaussian_case(name, prediction, trace):
    process = gaussian(name, prediction)
    flow = Likelihood(trace=trace).flow(process, torch.tensor([[0.3]], dtype=torch.float64))
    whole = SCHEDULES[name].importance_times(torch.zeros(1))[1] / SCHEDULES[name].loss_constant
    assert [*map(float, flow[:3]), entropy(process), whole] == pytest.approx(KNOWN[name], abs=1e-3)


@both
@pytest.mark.parametrize(("prediction", "importance"), [("velocity", True), ("velocity", False), ("noise", False)])
def test_the_diffusion_loss_has_its_closed_form(name, prediction, importance, monkeypatch):
    """Two-point noise has a normal's variance, which is all that a linear network's error depends on."""
    times = ((torch.arange(20000, dtype=torch.float64) + 0.5) / 20000).repeat_interleave(2)
    monkeypatch.setattr(torch, "randn_like", lambda x: torch.tensor([[1.0], [-1.0]]).repeat(20000, 1))
    terms = gaussian(name, prediction, importance).terms(torch.full((40000, 1), MEAN + DEVIATION), times)
    assert float(terms.diffusion.mean()) == pytest.approx(5.263509, abs=1e-3)


@both
def test_the_second_order_residual_has_mean_zero(name):
    process, residuals = gaussian(name), []
    original = process.schedule.second_order_residual
    process.schedule = type(
        "Spy",
        (type(process.schedule),),
        {"second_order_residual": lambda _, *a: residuals.append(original(*a)) or residuals[0]},
    )()
    process.terms(MEAN + DEVIATION * torch.randn(200000, 1), torch.full((200000,), 0.8).double(), second_order=True)
    assert abs(residuals[0].mean()) < 0.01 < residuals[0].std()


@both
def test_the_bounds_of_a_level_are_as_loose_as_they_should_be(name):
    process, x = gaussian(name), from_levels(torch.full((2000, 1), 160))
    at = torch.tensor([[float(x[0])]], dtype=torch.float64) * process.alpha_sigma(GAMMA_0)[0]
    exact = -(float(Likelihood().flow(process, at).log_density) + math.log(2 / 256)) / math.log(2)

    def excess(count, **options):
        return float(Likelihood(Solver(1e-4), **options)(process, x[:count])[0].mean()) / math.log(2) - exact

    assert excess(9) == pytest.approx(0.5688, abs=0.02) and excess(9, dequantisation="uniform") == pytest.approx(
        0, abs=0.02
    )
    assert 0 < excess(2000, importance_samples=6) < 0.4


def test_the_ode_follows_the_density_of_mostly_black_pixels():
    """Far sharper than normal data: it must squeeze most of the mass into one level."""
    levels, shares = torch.tensor([0, 90, 255]), torch.tensor([0.8, 0.05, 0.15])
    process, x = ideal_process(torch.zeros(256).index_put((levels,), shares).log()), from_levels(levels).double()

    def log_density(z, gamma):
        alpha, sigma = process.alpha_sigma(gamma)
        return np.log(stats.norm.pdf(z.view(-1, 1), alpha * x, sigma) @ shares.numpy())

    start = (x + 0.001).view(-1, 1, 1, 1)
    flow = Likelihood(Solver(1e-5)).flow(process, start)
    change = log_density(start, GAMMA_0) - log_density(flow.z, GAMMA_1)
    assert flow.divergence[0].tolist() == pytest.approx(change, abs=0.02)


def test_the_ode_adds_up_a_lasting_error_before_it_squares_it():
    """An offset b in the noise over a span costs the variational bound b² span / 2 and the ODE (b span)² / 8."""
    schedule, span, x = SCHEDULES["vp"], GAMMA_1 - GAMMA_0, torch.zeros(2, 1)
    start = torch.tensor([[1.0], [-1.0]]).double() * math.exp(GAMMA_0 / 2)

    def costs(offset):
        process = Process(lambda z, gamma, _: z / schedule.alpha_sigma(gamma)[1][:, None] + offset, schedule, "noise")
        return torch.stack([process.bound(x, 4, 8).diffusion, -Likelihood().flow(process, start).log_density[0]])

    assert (costs(0.1) - costs(0.0)).mean(1) == pytest.approx([0.01 * span / 2, (0.1 * span) ** 2 / 8], rel=0.01)


def test_noise_in_the_trace_cannot_flatter_the_importance_bound():
    weights = torch.randn(20, 1, 4000, dtype=torch.float64)
    true = weights[:, 0].logsumexp(0) - math.log(20)
    noisy = weights + 3 * torch.randn(20, 2, 4000)
    assert torch.allclose(importance_bound(weights), true)
    assert importance_bound(noisy).mean() < true.mean() < (noisy[:, 0].logsumexp(0) - math.log(20)).mean() - 1


def test_reconstruction_equals_a_softmax_over_all_levels():
    x = from_levels(torch.arange(256).repeat(1, 40))
    ours = reconstruction(x)
    torch.manual_seed(0)
    y = x.double() + math.exp(GAMMA_0 / 2) * torch.randn_like(x)
    logits = -math.exp(-GAMMA_0) * (y[0, :, None] - from_levels(torch.arange(256))) ** 2 / 2
    assert float(ours) == pytest.approx(
        float(torch.nn.functional.cross_entropy(logits, torch.arange(256).repeat(40), reduction="sum")), 1e-3
    )


@both
def test_times_have_the_density_of_alpha_squared(name):
    t = spread_times(5, torch.device("cpu"))
    gammas, _ = SCHEDULES[name].importance_times(t)
    areas = [
        integrate.quad(lambda g: gaussian(name).alpha_sigma(g)[0] ** 2, GAMMA_0, end)[0] for end in [*gammas, GAMMA_1]
    ]
    assert np.allclose(np.array(areas[:5]) / areas[5], t) and np.allclose(t.sort().values.diff(), 0.2)


@both
def test_samples_of_the_gaussian_are_normal(name):
    levels, _ = draw_samples(gaussian(name), torch.randn(2000, 1), Solver())
    assert stats.kstest(from_levels(levels).ravel(), "norm", (MEAN, DEVIATION)).statistic < 0.04


def test_a_solver_failure_is_an_error():
    broken = Process(lambda z, *_: z * math.nan, SCHEDULES["vp"], "velocity")
    for process, solver in ((broken, Solver()), (gaussian("vp"), Solver(max_evaluations=10))):
        with pytest.raises(auricle.GuardError, match="solver failed"):
            Likelihood(solver)(process, torch.zeros(1, 1))


def test_the_unet_starts_as_the_identity_and_hutchinson_agrees_with_the_exact_trace():
    unet, z = UNet((1, 2, 2), 8, 1, 0.0, [1], True, 2, 4).eval(), torch.randn(1, 1, 2, 2)
    assert torch.equal(unet(z, torch.zeros(1), torch.zeros(1)), z)
    unet.last[2].weight.data.normal_(0, 0.1)
    process, solver = Process(unet, SCHEDULES["vp"], "velocity"), Solver(1e-4)
    exact = Likelihood(solver, "exact").flow(process, z.double(), gamma=0.0).divergence
    guesses = Likelihood(solver).flow(process, z.double().expand(200, -1, -1, -1), gamma=0.0).divergence
    assert abs(guesses.mean() - exact) < 4 * guesses.std() / 200**0.5 + 0.02 and guesses.std() > 0.01


def test_the_second_order_loss_trains_the_jacobian():
    slope = torch.tensor(0.3, requires_grad=True)
    terms = Process(lambda z, *_: slope * z, SCHEDULES["vp"], "velocity").terms(
        torch.zeros(1, 4), torch.ones(1).double(), None, True
    )
    (alpha, sigma), weight = gaussian("vp").alpha_sigma(GAMMA_1), KNOWN["vp"][4] / 2
    residual = sigma * 4 * 0.3 - alpha * (4 - terms.diffusion.item() / weight)
    assert float(torch.autograd.grad(terms.second_order, slope)[0]) == pytest.approx(
        2 * weight * residual * sigma, 1e-3
    )


def test_a_tone_goes_to_levels_and_back(tmp_path):
    import soundfile

    patches = Spectrograms(8000, 256, 64, 24, 24, -110.0, 0.0)
    soundfile.write(tmp_path / "a.wav", 0.1 * np.sin(2 * np.pi * 1000 * np.arange(2000) / 8000), 8000)
    levels = patches.read(auricle.Clip(str(tmp_path / "a.wav")))
    wave = patches.to_wave(levels)
    assert levels.shape == patches.shape and levels.max() == pytest.approx(256 * 90 / 110, abs=6)
    power = np.abs(np.fft.rfft(wave, 8000)) ** 2  # its peak may lie anywhere in a band, so take its centre
    assert np.average(np.arange(4001), weights=power) == pytest.approx(1000, abs=60) and 0.03 < wave.std() < 0.12


def test_the_standard_error_counts_a_recordings_patches_once():
    values = np.random.default_rng(0).normal(size=9)
    assert standard_error(values) == pytest.approx(stats.sem(values))
    assert standard_error(values.repeat(4), np.repeat(list("abcdefghi"), 4)) == pytest.approx(stats.sem(values))
    assert math.isnan(standard_error([1.0, 2.0], ["a", "a"]))


def test_the_bits_of_shape_are_those_of_the_noisiest_third():
    x, process = MEAN + DEVIATION * torch.randn(500, 40), gaussian("vp")
    gamma = float(process.schedule.importance_times(torch.tensor(2 / 3, dtype=torch.float64))[0])
    nats = math.log((1 + DEVIATION**2 * math.exp(-gamma)) / (1 + DEVIATION**2 * math.exp(-GAMMA_1))) / 2
    assert float(shape_bits(process, x, 4000).mean()) == pytest.approx(nats / math.log(2), rel=0.02)


def test_oddness_is_the_distance_from_equally_loud_examples():
    loudness = np.linspace(-1, 1, 1000)
    ordinary = Ordinary(loudness, 3 + 2 * loudness)
    found = [ordinary.oddness(*example) for example in [(-0.5, 2), (0.5, 4), (-0.5, 4), (0.5, 2)]]
    assert found == pytest.approx([0, 0, 2, 2], abs=0.01)
    with pytest.raises(auricle.InputError, match="--ordinary has 99"):
        Ordinary(loudness[:99], loudness[:99])
