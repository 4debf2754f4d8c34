"""The published networks against GluonTS's own code: with its weights, and on its own windows."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.torch import DeepAREstimator, WaveNetEstimator
from scipy import stats

import cfbench
from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.models.external.gluonts_fields import entries
from cfbench.models.neural.published.windows import RawSeries
from cfbench.models.neural.training.loaders import BatchSource
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

CPU, HORIZON, LENGTH = torch.device("cpu"), 12, 900
ROWS, ORIGINS = torch.tensor([0, 0, 1, 1, 2, 2]), torch.tensor([5, 800, 310, 888, 430, 444])
NETWORKS = [cfbench.PublishedDeepAR, cfbench.PublishedWaveNet, cfbench.PublishedTransformer]


def hourly(covariates=False):
    """Of three sizes. One series starts late, and one has a gap."""
    wave = (torch.arange(LENGTH) * torch.pi / 12).sin()
    values = (3 + wave + 0.3 * noise(3, LENGTH)) * torch.tensor([[1.0], [40.0], [0.02]])
    values[1, :300], values[2, 420:436] = torch.nan, torch.nan
    known = {
        "price": Covariate("known", noise(3, LENGTH, seed=1)),
        "size": Covariate("static", noise(3, 1, seed=2)),
    }
    return panel_of(
        values, Clock.of_dates(pd.Timestamp("2024-01-03 05:00"), "h"), covariates=known if covariates else {}
    )


def ours(network, panel):
    model = network.recipe(panel, HORIZON).model(0, 0).eval()
    series = RawSeries(Query(panel, 0), model.spec, model.reach, HORIZON, CPU)
    return model, series.windows(ROWS, ORIGINS, model.scale)


def theirs(make, panel, model):
    """GluonTS's module, and its batch of the same windows."""
    codes = {code.name: code for code in model.spec.coding.columns}
    widths = dict.fromkeys(("num_feat_dynamic_real", "num_feat_static_real"), int(bool(codes)))
    estimator = make(
        freq="h", prediction_length=HORIZON, batch_size=len(ROWS), num_batches_per_epoch=1, **widths
    )
    places = iter((ORIGINS - panel.first_observed()[ROWS]).view(3, 2).numpy())
    estimator.train_sampler = type(estimator.train_sampler)(num_instances=1)
    torch.manual_seed(0)
    module = estimator.create_lightning_module()
    data = list(estimator.create_transformation().apply(entries(Query(panel, 0), codes), is_train=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(estimator.train_sampler), "__call__", lambda *_: next(places))
        batch = next(iter(estimator.create_training_data_loader(data, module)))
    return module.model.eval(), batch


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("covariates", [False, True])
def test_deepar_has_gluonts_distribution_and_loss(covariates):
    panel = hourly(covariates)
    model, windows = ours(cfbench.PublishedDeepAR(), panel)
    original, batch = theirs(DeepAREstimator, panel, model)
    weights = {"embedding": next(original.embedder.parameters())[0]}
    for name, weight in original.rnn.named_parameters():
        weights[f"network.layers.{name[-1]}.{name[:-1]}0"] = weight
    df, loc, scale = original.param_proj.proj
    for kind in ("weight", "bias"):
        weights[f"network.output.{kind}"] = torch.cat([getattr(one, kind) for one in (loc, scale, df)])
    model.load_state_dict(weights)

    inputs = {name: value for name, value in batch.items() if name != "future_observed_values"}
    parameters, scale, *_ = original.unroll_lagged_rnn(**inputs)
    close(model.distribution(windows, 2 * HORIZON - 1), parameters)
    close(windows.scale.float(), scale[:, 0])
    close(model(windows), original.loss(**batch).mean())


@pytest.mark.parametrize(("covariates", "shift"), [(False, 0), (True, -3)])
def test_wavenet_has_gluonts_logits_and_loss(covariates, shift):
    panel = hourly(covariates)
    panel = panel_of(panel.with_gaps() + shift, panel.clock, covariates=panel.covariates)
    model, windows = ours(cfbench.PublishedWaveNet(), panel)
    original, batch = theirs(
        lambda **given: WaveNetEstimator(seasonality=168, negative_data=shift < 0, **given), panel, model
    )
    weights = {
        "embedding": next(original.feature_embedder.parameters())[0],
        "bin_embedding": original.target_embedder.weight,
    }
    linear = {
        "projection": original.conv_project,
        "network.hidden": original.conv1,
        "network.output": original.conv2,
    }
    for k, layer in enumerate(original.residuals):
        gates, name = (layer.conv_tanh[0], layer.conv_sigmoid[0]), f"network.layers.{k}"
        weights[f"{name}.gates.weight"] = torch.cat([one.weight.mT.flatten(1) for one in gates])
        weights[f"{name}.gates.bias"] = torch.cat([one.bias for one in gates])
        linear[f"{name}.skip"] = layer.conv_skip
        if layer.return_dense_output:
            linear[f"{name}.residual"] = layer.conv_residual
    for name, layer in linear.items():
        weights |= {f"{name}.weight": layer.weight[..., 0], f"{name}.bias": layer.bias}
    model.load_state_dict(weights)

    logits = []
    original.conv2.register_forward_hook(lambda _module, _inputs, output: logits.append(output.mT))
    close(model(windows), original.loss(**batch).mean())
    close(model.logits(windows), logits[0])
    assert model.reach.context == original.receptive_field == 512


def plain_transformer(weights, values, observed, timed, lags, context, heads=8):
    """One window's Student-t parameters and loss, in NumPy, following GluonTS's MXNet source."""

    def dense(x, name):
        return x @ weights[f"network.{name}.weight"].T + weights[f"network.{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return standard * weights[f"network.{name}.weight"] + weights[f"network.{name}.bias"]

    def attend(queries, keys, values, name, causal=False):
        rows = []
        for step, query in enumerate(queries):
            seen, parts = slice(step + 1 if causal else None), []
            for head in np.split(np.arange(len(query)), heads):
                scores = np.exp(keys[seen, head] @ query[head] / math.sqrt(len(head)))
                parts.append(scores / scores.sum() @ values[seen, head])
            rows.append(np.concatenate(parts))
        return dense(np.array(rows), f"{name}.mix")

    def layer(x, name, encoded=None):
        x = dense(x, f"{name}.input")
        projected = np.split(dense(norm(x, f"{name}.before.1"), f"{name}.to_own"), 3, -1)
        x = norm(x + attend(*projected, f"{name}.own", encoded is not None), f"{name}.after_own.norm")
        if encoded is not None:
            projected = (
                dense(x, f"{name}.query"),
                dense(encoded, f"{name}.key"),
                dense(encoded, f"{name}.value"),
            )
            x = norm(x + attend(*projected, f"{name}.cross"), f"{name}.after_cross.norm")
        inner = np.logaddexp(0, dense(x, f"{name}.feed_forward.0"))
        return norm(x + dense(inner, f"{name}.feed_forward.3"), f"{name}.after_feed_forward.norm")

    origin = len(values) - HORIZON
    scale = np.abs(values[origin - context : origin][observed[origin - context : origin]]).mean()
    inputs = np.array(
        [
            [
                *(values[step - lag] / scale for lag in lags),
                *weights["embedding"],
                0,
                math.log(scale),
                *timed[step],
            ]
            for step in range(origin - context, len(values))
        ]
    )
    mu, sigma, nu = dense(
        layer(inputs[context:], "decoding", layer(inputs[:context], "encoding")), "output"
    ).T
    parameters = 2 + np.logaddexp(0, nu), mu, np.logaddexp(0, sigma)
    losses = -stats.t.logpdf(values[origin:], parameters[0], scale * mu, scale * parameters[2])
    return parameters, losses[observed[origin:]].mean()


def test_the_transformer_is_a_plain_version_of_gluonts_source():
    """Its windows are GluonTS's DeepAR's, but for one more step of history."""
    panel = hourly()
    model, windows = ours(cfbench.PublishedTransformer(), panel)
    with torch.no_grad():
        for index, weight in enumerate(model.parameters()):
            weight += 0.1 * noise(*weight.shape, seed=index)
    original, batch = theirs(
        lambda **given: DeepAREstimator(context_length=HORIZON + 1, **given), panel, model
    )
    whole = [
        torch.cat([batch[f"past_{name}"], batch[f"future_{name}"]], 1).double().numpy()
        for name in ("target", "observed_values", "time_feat")
    ]
    weights, lags = (
        {name: one.double().numpy() for name, one in model.state_dict().items()},
        np.add(original.lags_seq, 1),
    )
    parameters, losses = zip(
        *(
            plain_transformer(weights, y, seen > 0, timed, lags, HORIZON)
            for y, seen, timed in zip(*whole, strict=True)
        ),
        strict=True,
    )
    close(torch.stack(model.distribution(windows, HORIZON), 1), torch.tensor(np.array(parameters)).float())
    assert model(windows).item() == pytest.approx(np.mean(losses), abs=1e-5)


@pytest.mark.parametrize("horizon", [1, HORIZON])
@pytest.mark.parametrize("network", NETWORKS)
@torch.inference_mode()
def test_sample_paths_are_what_the_forward_pass_draws_from_them(network, horizon):
    """Written into the data, a path must be drawn again by one whole pass with the same uniforms."""
    panel, ahead = hourly(), 30
    model = network().recipe(panel, horizon).model(0, 0).eval()
    place = torch.arange(3), torch.full((3,), LENGTH), model.scale
    windows = RawSeries(Query(panel, ahead), model.spec, model.reach, ahead, CPU).windows(*place)
    uniforms = Uniforms.keyed(0, 0, panel.ids, 2).by_step(ahead, 2, CPU)
    path = model.sample(windows, uniforms)[0][..., 1].T
    longer = panel_of(torch.cat([panel.with_gaps(), path * windows.scale[:, None]], 1), panel.clock)
    whole = RawSeries(Query(longer, 0), model.spec, model.reach, ahead, CPU).windows(*place)
    numbers = uniforms[..., 1].permute(1, 2, 0)
    if network is cfbench.PublishedWaveNet:
        below = (model.logits(whole).double().softmax(-1).cumsum(-1) < numbers[0, ..., None]).sum(-1)
        again = (below - 1).clamp(min=0) * 10 / 1023
    else:
        again = model.head.draw(model.network.last(model.inputs(whole), ahead), numbers)[0]
    torch.testing.assert_close(again, path, atol=1e-3, rtol=1e-3)


def test_windows_start_anywhere_that_leaves_a_whole_horizon():
    steps = torch.arange(1.0, 41).double().repeat(2, 1)
    steps[1, :20] = torch.nan
    recipe = cfbench.PublishedDeepAR().recipe(panel_of(steps), 5)
    windows = recipe.sampler(0, 40, CPU, training=True)(
        Uniforms.keyed(0, 0, "abcde", 5200).draw().double(), None
    )
    origins = (windows.values[:, -5] * windows.scale).round().long() - 1
    expected = [100] * 20 + [200] * 16  # the later origins are in both series
    assert stats.chisquare(origins.bincount(), expected).pvalue > 0.01


def test_training_passes_through_the_series_in_turn():
    panel = panel_of(torch.arange(1.0, 13).double()[:, None].repeat(1, 400))
    recipe = cfbench.PublishedDeepAR().recipe(panel, 5)
    batches = BatchSource(recipe.sampler(0, 400, CPU, training=True), 0, 20, 4, CPU)(range(4))
    series = [(windows.values[..., -1] * windows.scale).round().unique().tolist() for windows, _ in batches]
    assert series == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [1, 2, 3, 4]]


def test_a_past_covariate_is_said_to_be_ignored():
    panel = panel_of(noise(2, 60), covariates={"rain": Covariate("past", noise(2, 60, seed=1))})
    (note,) = cfbench.PublishedWaveNet().recipe(panel, 3).notes
    assert "'rain' has no effect" in note
