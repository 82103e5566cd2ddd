import numpy as np
import pytest
import torch

from clinical_topics import TrainingError
from clinical_topics.classifiers.sequence_network import SequenceNetwork
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.neural import Schedule, train_network
from clinical_topics.neural.sequences import Sequences


def make_network_and_batch(labels=None):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, 9, 1, 30, 4, 17, 30])
    labels = rng.integers(2, size=(6, 2)) if labels is None else labels
    batch = Sequences.from_offsets(rng.normal(size=(offsets[-1], 5)).astype("f"), offsets, labels)
    return SequenceNetwork(torch.nn.Identity(), 5, 4, 2, 0.0), batch


def compute_gradient(network, batch):
    network.backward(batch)
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()]).cpu().numpy()


def test_network_on_padded_batch_matches_bidirectional_lstm_on_each_row():
    network, batch = make_network_and_batch()
    reference = torch.nn.LSTM(5, 4, bidirectional=True)
    forward, backward = (lstm.state_dict() for lstm in network.directions)
    reference.load_state_dict(forward | {f"{name}_reverse": value for name, value in backward.items()})
    rows = np.split(batch.items, batch.starts[1:])
    for logits, items in zip(network.compute_logits(batch), rows, strict=True):
        directions = reference(torch.tensor(items))[0].chunk(2, dim=1)
        pooled = torch.cat([pool(states, 0) for states in directions for pool in (torch.amax, torch.mean)])
        np.testing.assert_allclose(logits, network.output(pooled).detach(), atol=1e-6)


def test_backward_with_unknown_label_gives_it_zero_gradient():
    network, batch = make_network_and_batch(np.array([[1, np.nan], [0, np.nan], [np.nan, np.nan]] * 2))
    assert np.isfinite(compute_gradient(network, batch)).all()
    assert network.output.weight.grad.any(dim=1).tolist() == [True, False]
    assert sum(map(len, batch.make_batches(3, np.random.default_rng(0)))) == 4


def test_backward_with_large_gradient_clips_norm_to_one():
    network, batch = make_network_and_batch()
    network.output.bias.register_hook(lambda gradient: gradient * 1000)
    assert np.linalg.norm(compute_gradient(network, batch)) == pytest.approx(1)


def test_validation_loss_with_several_batches_uses_pooled_auc():
    network, batch = make_network_and_batch(np.array([[1, 0], [0, 0], [1, 0], [0, 0], [np.nan, 0], [1, 0]]))
    expected = 1 - compute_auc(batch.labels, network.compute_logits(batch))[0]
    assert network.compute_validation_loss([batch[:1], batch[1:]]) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("stage", ["forward", "backward"])
def test_backward_when_out_of_memory_uses_smaller_chunks_with_same_gradient(stage):
    network, batch = make_network_and_batch()
    expected_gradient = compute_gradient(network, batch)
    expected_logits = network.compute_logits(batch)
    max_items = 40

    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError

    def enforce_memory_limit(module, inputs, output):
        if len(inputs[0]) * inputs[0].lengths.max() <= max_items:
            return
        if stage == "forward":
            raise_out_of_memory()
        output.register_hook(raise_out_of_memory)

    network.register_forward_hook(enforce_memory_limit)
    np.testing.assert_allclose(compute_gradient(network, batch), expected_gradient, atol=1e-6)
    np.testing.assert_allclose(network.compute_logits(batch), expected_logits, atol=1e-6)
    max_items = 29
    with pytest.raises(TrainingError, match="single document does not fit"):
        network.backward(batch)


def test_train_network_with_overflowing_loss_scale_skips_steps_and_lowers_it():
    network, batch = make_network_and_batch()
    expected = compute_gradient(network, batch)
    network.output.bias.register_hook(lambda gradient: gradient.half().float())
    network.scaler = torch.amp.GradScaler("cpu", 2.0**30)
    train_network(network, [batch], [], Schedule(2, 0.1), label="test")
    torch.testing.assert_close(network.state_dict(), make_network_and_batch()[0].state_dict(), atol=0, rtol=0)
    train_network(network, [batch], [], Schedule(30, 0.0), label="test")
    np.testing.assert_allclose(compute_gradient(network, batch), expected, atol=1e-3)
    assert 1 < network.scaler.get_scale() < 2**30
