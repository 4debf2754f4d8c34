"""Replicas as one batch, which a GPU runs, against replicas one by one. A GPU is used where there is one."""

import pytest
import torch

import cfbench
from cfbench.models.neural.training.gradients import Graphed, OneByOne, Stacked

DEVICES = ["cpu", *["cuda:0"] * torch.cuda.is_available()]
NETWORKS = {
    "deepar": cfbench.DeepAR,
    "transformer": cfbench.Transformer,
    "deepar_published": cfbench.PublishedDeepAR,
    "transformer_published": cfbench.PublishedTransformer,
    "wavenet": lambda dropout: cfbench.WaveNet(),
    "wavenet_published": lambda dropout: cfbench.PublishedWaveNet(),
}


def prepared(name, device="cpu", dropout=0.0):
    data = cfbench.ForecastDataModule(
        NETWORKS[name](dropout=dropout),
        cfbench.Demand(series=6, length=120),
        replicas=3,
        batch_size=4,
        batches_per_epoch=2,
    )
    module = cfbench.ForecastModule(data).to(device)
    weights = {name.replace("/", "."): weight for name, weight in module.weights.items()}
    batches = [
        batch.examples._make(part.to(device) for part in batch.examples) for batch in data.train_dataloader()
    ]
    return data.recipe.model(0, 0), weights, batches


def results(evaluator, weights, examples, number=0):
    losses = evaluator(weights, examples, (0, number), training=True)
    return [one.cpu() for one in (losses, *torch.autograd.grad(losses.sum(), list(weights.values())))]


def as_one(model, device):
    return (Stacked if device == "cpu" else Graphed)(model, torch.device(device))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_losses_and_gradients_are_each_replicas_own(name, device):
    model, weights, batches = prepared(name)
    _, moved, on_device = prepared(name, device)
    stacked = as_one(model, device)
    for number in range(2):  # a graph's second replay must read the new batch
        expected = results(OneByOne(model, torch.device("cpu")), weights, batches[number])
        torch.testing.assert_close(results(stacked, moved, on_device[number]), expected, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_follows_the_batchs_number_and_differs_between_replicas(device):
    model, weights, batches = prepared("deepar", device, dropout=0.5)
    same_weights = {name: one[[0, 0, 0]] for name, one in weights.items()}
    examples, stacked = batches[0]._make(part[[0, 0, 0]] for part in batches[0]), as_one(model, device)
    first, other, again = (results(stacked, same_weights, examples, number)[0] for number in (0, 1, 0))
    assert first.equal(again) and len({*first.tolist(), *other.tolist()}) == 6


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_bfloat16_comes_close(name, device):
    model, weights, batches = prepared(name, device)
    exact = results(stacked := as_one(model, device), weights, batches[0])[0]
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        rough = stacked(weights, batches[0], (0, 0), training=True).detach().cpu()
    assert not rough.equal(exact) and rough.allclose(exact, atol=0.05)
