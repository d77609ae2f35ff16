"""The paper's equations 5 to 16, and deformable sampling, each against a loop over single tokens."""

import itertools
import math

import pytest
import torch

from feod_ros.models.cmtformer import fusion
from feod_ros.models.cmtformer.deformable import Sampler

TOKENS = 5


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def tokens():
    torch.manual_seed(0)
    return torch.randn(2, 1, TOKENS, 256).unbind()


def shaken(module):
    for parameter in module.parameters():
        parameter += (0.2 if parameter.numel() == 1 else 0.02) * torch.randn_like(parameter)
    return module


def linear(layer, vector):
    return layer.weight @ vector + (0 if layer.bias is None else layer.bias)


def two_layers(mlp, vector):
    return linear(mlp.layers[1], linear(mlp.layers[0], vector).clamp(min=0))


def attention(queries, keys, values, token):
    heads = []
    for head in (slice(start, start + 32) for start in range(0, 256, 32)):
        weights = [math.exp(queries[token][head] @ key[head] / math.sqrt(32)) for key in keys]
        heads.append(sum(weight * value[head] for weight, value in zip(weights, values, strict=True)) / sum(weights))
    return torch.cat(heads)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_sam_follows_equations_5_and_6(tokens):
    sam = shaken(fusion.ShallowAlignment(identity=False))
    frame, event = sam(*tokens)
    for i, (f, e) in enumerate(zip(tokens[0][0], tokens[1][0], strict=True)):
        projected = torch.cat([linear(sam.frame_projection, f), linear(sam.event_projection, e)])
        shared = two_layers(sam.interaction, projected)
        assert_close(frame[0, i], f + sam.frame_alpha * shared)
        assert_close(event[0, i], e + sam.event_alpha * shared)


def test_cem_follows_equations_7_to_11(tokens):
    cem = shaken(fusion.CrossModalEnhancement(identity=False))
    frame, event = cem(*tokens)
    f, e = tokens[0][0], tokens[1][0]
    q, k, v = ([linear(layer, row) for row in rows] for layer, rows in ((cem.query, f), (cem.key, f), (cem.value, e)))
    for i in range(TOKENS):
        assert_close(event[0, i], e[i] + cem.texture_lambda * attention(q, k, v, i))
        assert_close(frame[0, i], f[i] + cem.edge_lambda / (1 + (-two_layers(cem.edge_extractor, e[i])).exp()))


def test_ldfm_follows_equations_12_to_14(tokens):
    ldfm = shaken(fusion.LearnableDeepFusion(identity=False))
    fused = ldfm(*tokens)
    frame, event = (
        [[matrix @ row for row in rows[0]] for matrix in layer.weight.split(256)]
        for layer, rows in zip((ldfm.frame_qkv, ldfm.event_qkv), tokens, strict=True)
    )
    for i in range(TOKENS):
        assert_close(fused[0, i], ldfm.eta * attention(*frame, i) + (1 - ldfm.eta) * attention(*event, i))


def test_the_spatial_prior_follows_equations_15_and_16(tokens):
    prior, queries = fusion.SpatialPrior(0.07, 512, identity=False), torch.randn(1, 3, 512)
    context = linear(prior.projection, sum(tokens[0][0]) / TOKENS)
    for found, query in zip(prior(tokens[0], queries)[0], queries[0], strict=True):
        assert_close(found, 0.07 * context + query)


@pytest.mark.parametrize("reference_size", [2, 4])
def test_deformable_sampling_is_a_weighted_sum_of_bilinear_samples(reference_size):
    torch.manual_seed(0)
    shapes, points = ((3, 4), (2, 2)), 2
    values, references = torch.randn(1, 16, 2, 3), torch.rand(1, 3, reference_size)
    offsets, logits = 2 * torch.randn(1, 3, 2, 2, points, 2), torch.randn(1, 3, 2, 4)
    expected = torch.zeros(3, 2, 3)
    for query, head, level, point in itertools.product(range(3), range(2), range(2), range(points)):
        (rows, columns), reference = shapes[level], references[0, query]
        size = torch.tensor([columns, rows])
        step = 1 / size if reference_size == 2 else reference[2:] / (2 * points)
        x, y = (reference[:2] + offsets[0, query, head, level, point] * step) * size - 0.5
        weight = logits[0, query, head].softmax(0)[level * points + point]
        for row, column in itertools.product(range(rows), range(columns)):
            share = max(0, 1 - abs(x - column)) * max(0, 1 - abs(y - row))
            expected[query, head] += weight * share * values[0, 12 * level + row * columns + column, head]
    assert_close(Sampler()(values, shapes, references, offsets, logits)[0], expected.flatten(1))
