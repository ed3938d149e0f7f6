import copy

import pytest
import torch

from auricle.training import Muon
from auricle.training.optim.muon import orthogonalise


def descend(optimizer, parameters, steps):
    for step in steps:
        torch.manual_seed(step)
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        for group in optimizer.param_groups:
            group["lr"] = 0.01
        optimizer.step()


def ones(*shapes):
    return [torch.nn.Parameter(torch.ones(shape)) for shape in shapes]


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_singular_values_come_near_one_and_their_vectors_stay(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix[None])[0] @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert core.diag().min() > 0.65 and core.diag().max() < 1.25


def test_matrices_follow_torchs_muon_and_the_rest_its_adamw():
    ours, theirs = ones((64, 32), (64, 32)), ones((64, 32), (64, 32))
    descend(Muon(ours), ours, range(3))
    descend(torch.optim.Muon(theirs, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"), theirs, range(3))
    for mine, reference in zip(ours, theirs, strict=True):
        assert (mine - reference).norm() < 0.03 * (1 - reference).norm()  # theirs computes in bf16

    ours, theirs = ones((64,), (64, 1, 10)), ones((64,), (64, 1, 10))
    descend(Muon(ours), ours, range(3))
    descend(torch.optim.AdamW(theirs, betas=(0.9, 0.98), eps=1e-6), theirs, range(3))
    torch.testing.assert_close(ours, theirs)


def test_it_resumes_exactly():
    whole = ones((32, 16, 3), (32,))
    descend(first := Muon(whole), whole, range(2))
    resumed = copy.deepcopy(whole)
    (second := Muon(resumed)).load_state_dict(copy.deepcopy(first.state_dict()))
    descend(first, whole, range(2, 4))
    descend(second, resumed, range(2, 4))
    torch.testing.assert_close(whole, resumed, atol=0, rtol=0)
