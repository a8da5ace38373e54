import numpy as np
import pytest
import torch

from causalzoo.inference.numerics.chebyshev import interpolated
from causalzoo.inference.numerics.line_search import golden_section
from causalzoo.inference.numerics.roots import root
from causalzoo.inference.numerics.seeds import derived, generator


def test_smooth_roots_take_few_calls():
    cubes, calls = np.linspace(0.5, 7, 30), []
    found = root(lambda x: calls.append(x) or x**3 - cubes, np.zeros(30), 2.0)
    assert found == pytest.approx(np.cbrt(cubes), abs=1e-14) and len(calls) < 20


@pytest.mark.parametrize("sign", [1, -1])
def test_a_step_is_found_from_its_upper_side(sign):
    edges = np.array([-0.3, 0.0, 1 / 3])
    found = root(lambda x: np.where(sign * (x - edges) >= 0, 1, -1), np.full(3, -sign), sign)
    assert found == pytest.approx(edges, abs=1e-14) and (sign * (found - edges) >= 0).all()


def test_golden_section_finds_each_maximum():
    tops, start = np.array([0.2, 0.9]), np.full(2, 0.5)
    found = golden_section(
        lambda x: -((x - tops) ** 2), start * 0, start, start * 2, -((start - tops) ** 2), 40
    )
    assert found == pytest.approx(tops, abs=1e-6)


def test_streams_repeat_and_do_not_overlap_between_neighbouring_seeds():
    assert generator(3, "chain", 1).random() == generator(3, "chain", 1).random()
    assert len({derived(seed, "chain", chain) for seed in range(10) for chain in range(10)}) == 100


@pytest.mark.parametrize(("function", "calls"), [(torch.exp, [20]), (torch.abs, [20, 200])])
@torch.no_grad()
def test_only_a_smooth_function_is_interpolated(function, calls):
    points, sizes = torch.linspace(-1, 2, 200, dtype=torch.float64) * torch.tensor([[1], [0.5], [0]]), []
    found = interpolated(lambda x: sizes.append(x.shape[1]) or function(x), points, 20, 1e-11)
    assert torch.allclose(found, function(points), 0, 1e-11) and sizes == calls
