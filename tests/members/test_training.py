import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tabgraph import TabGraphClassifier
from tabgraph.config.models import TrainingSettings
from tabgraph.members.neural import training
from tabgraph.members.neural.layers import Dropout

INPUTS = torch.linspace(-1, 1, 128).reshape(64, 2)
SETTINGS = TrainingSettings(epochs=12, batch_size=8, learning_rate=0.05)


def run(validate=None, fail_at=None, spoil=lambda loss, step: loss, **options):
    with training.seeded(0):
        network = torch.nn.Sequential(torch.nn.Linear(2, 8), Dropout(0.2), torch.nn.Linear(8, 2))
    steps = []

    def loss(batch):
        steps.append(batch)
        if len(steps) == fail_at:
            raise KeyboardInterrupt
        return spoil((network(INPUTS[batch]) - INPUTS[batch]).square().mean(), len(steps))

    validate = validate or (lambda candidate: (candidate(INPUTS) - INPUTS).square().mean().item())
    curves = training.train(
        network, np.arange(64), SETTINGS, batch_loss=loss, validate=validate, seed=0, **options
    )
    return network, curves, steps


def test_each_epoch_sees_every_example_once():
    _, curves, steps = run()
    assert sorted(np.concatenate(steps[8:16])) == list(range(64))
    assert min(curves["valid_loss"]) < 0.01


def test_a_resumed_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(fail_at=30, checkpoint=tmp_path / "state")
    resumed, resumed_curves, rest = run(checkpoint=tmp_path / "state")
    whole, curves, steps = run()
    assert len(rest) == len(steps) - 24
    assert resumed_curves == curves
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_it_stops_when_validation_worsens_and_keeps_the_best_weights():
    seen = []

    def best_at_second(candidate):
        seen.append(candidate[0].weight.clone())
        return abs(len(seen) - 2)

    network, _, _ = run(best_at_second)
    assert len(seen) == 2 + training.PATIENCE
    torch.testing.assert_close(network[0].weight, seen[1])


@pytest.mark.parametrize("spoilt", [lambda loss: loss * np.nan, lambda loss: (0 * loss).sqrt()])
def test_a_nan_loss_or_gradient_leaves_the_best_weights(spoilt):
    network, _, _ = run(spoil=lambda loss, step: spoilt(loss) if step == 70 else loss)
    assert (network(INPUTS) - INPUTS).square().mean() < 0.02


def test_the_cpu_path_never_touches_cuda(monkeypatch, customers):
    def broken(*arguments):
        raise RuntimeError("CUDA driver version is insufficient")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", broken)
    monkeypatch.setattr(torch.cuda, "get_rng_state", broken)
    table = customers(200)
    fitted = TabGraphClassifier("gcn", "fast", device="cpu")
    model = fitted.fit(table.drop("churned"), table["churned"]).model_  # as loaded from its folder
    assert len(model.with_rows(customers(250, 200)).graph.rows) == 250


def test_it_stops_when_the_clock_runs_out(monkeypatch):
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    assert 10 < len(run(seconds=20)[2]) <= 20


def test_a_large_table_is_read_a_window_at_a_time(monkeypatch):
    monkeypatch.setattr(training, "RUN", 4)
    monkeypatch.setattr(training, "WINDOW", 16)
    epoch = np.concatenate(run()[2][:8])
    assert sorted(epoch) == list(range(64))
    assert [len(set(window // 4)) for window in epoch.reshape(4, 16)] == [4] * 4
    assert np.ptp(epoch[:16]) > 16
