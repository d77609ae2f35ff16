import torch

from feod_ros.backends import load_network
from feod_ros.backends.probe import disagreement, probe_frame
from feod_ros.size import Size
from feod_ros.training.frozen import FrozenFramePart


def test_a_frozen_frame_part_answers_for_each_frame_of_a_batch_with_no_gradient():
    network, size = load_network("hyper_feod"), Size(96, 64)
    frames = torch.stack([torch.from_numpy(probe_frame(size, seed)).float() for seed in range(3)])
    frames[1] = 0
    found, expected = FrozenFramePart(network)(frames), network.frame_part(frames)
    assert not any(tensor.requires_grad for tensor in found)
    for ours, theirs in zip(found, expected, strict=True):
        errors = [[disagreement(a.movedim(0, -1), b.movedim(0, -1).detach()) for b in theirs] for a in ours]
        assert torch.tensor(errors).argmin(1).tolist() == [0, 1, 2] and torch.tensor(errors).diag().max() < 0.3
