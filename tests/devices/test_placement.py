"""The meta device holds no values, so whatever asks for one, or mixes in a CPU tensor, fails on it."""

import pytest
import torch

import cfbench
from cfbench.data.edits import Query
from cfbench.models.neural.decoding import sample_levels
from cfbench.models.neural.published.windows import RawSeries
from cfbench.models.neural.training.gradients import Stacked
from cfbench.models.neural.training.loaders import BatchSource
from cfbench.models.neural.windows import WindowDataset
from cfbench.models.summaries import sample_quantiles
from cfbench.randomness import Uniforms
from tests.support import PUBLISHED, built

META = torch.device("meta")
pytestmark = pytest.mark.parametrize("name", ["deepar", "wavenet", "transformer", *PUBLISHED])


def data_for(name):
    short = {} if name == "wavenet_published" else {"context": 3}
    return cfbench.ForecastDataModule(
        built("model", name, **short), cfbench.Demand(series=6, length=120, horizon=3), replicas=3
    )


def test_windows_and_a_training_step_stay_on_the_device(name):
    data = data_for(name)
    source = BatchSource(data.recipe.sampler(0, data.split, META, training=True), 0, 3, 4, META)
    weights = {
        key.replace("/", "."): one for key, one in cfbench.ForecastModule(data).to(META).weights.items()
    }
    losses = Stacked(data.recipe.model(0, 0), META)(
        weights, source(range(2))[1].examples, (0, 1), training=True
    )
    gradients = torch.autograd.grad(losses.sum(), list(weights.values()))
    assert losses.shape == (3,) and all(one.is_meta for one in (losses, *gradients))


@torch.inference_mode()
def test_sampling_and_quantiles_stay_on_the_device(name):
    recipe = data_for(name).recipe
    model, query = recipe.model(0, 0).to(META).eval(), Query(recipe.train, 3)
    rows, uniforms = (
        torch.arange(6, device=META),
        Uniforms.keyed(0, 0, recipe.train.ids, 5).by_step(3, 2, META),
    )
    if name in PUBLISHED:
        series = RawSeries(query, model.spec, model.reach, 3, META)
        paths = model.sample(series.windows(rows, rows, model.scale), uniforms)[0]
    else:
        windows = WindowDataset(query, model.spec, 3, recipe.transform.intermittent, META).windows(rows, rows)
        paths = sample_levels(model, windows, uniforms, (windows.change_unit[:, None],) * 2).levels
    quantiles = sample_quantiles(paths)
    assert quantiles.is_meta and quantiles.shape == (3, 6, 9)
