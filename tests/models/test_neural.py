from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn.functional import conv1d, cross_entropy, pad, scaled_dot_product_attention

import cfbench
from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.data.windows import hold_out
from cfbench.errors import InputError, ModelError
from cfbench.models.interface import FitSettings, Training
from cfbench.models.neural import dropout
from cfbench.models.neural.batches import Batches
from cfbench.models.neural.decoding import sample_levels
from cfbench.models.neural.heads import BinnedHead, StudentTHead, student_t_loss
from cfbench.models.neural.transformer import AttentionBlock
from cfbench.models.neural.wavenet import GatedLayer, WaveNetNetwork
from cfbench.models.neural.window_spec import WindowSpec
from cfbench.models.neural.windows import WindowDataset
from cfbench.randomness import Uniforms, stream
from examples.own_network import MLP
from tests.support import noise, panel_of

CPU = torch.device("cpu")
NETWORKS = [cfbench.DeepAR, cfbench.WaveNet, cfbench.Transformer]
NO_LIMITS = torch.tensor([-torch.inf, torch.inf]).view(2, 1, 1).unbind()


def regular(panel):
    return torch.zeros(panel.series, dtype=torch.bool)


def seasonal_panel(series=4, length=150):
    wave = (torch.arange(length) * torch.pi / 3).sin()
    return panel_of(5 * wave + noise(series, length), Clock(season=6))


def fitted(model, panel, horizon=5, steps=5, **training):
    return model.fit(panel, FitSettings(horizon, 1, 0, Training(max_steps=steps, **training)))[0]


@pytest.mark.parametrize("target", ["level", "change"])
@pytest.mark.parametrize("network", [*NETWORKS, partial(cfbench.DeepAR, layers=1)])
def test_sample_paths_are_what_the_forward_pass_draws_from_them(network, target, monkeypatch):
    """Written into the data, a path must be drawn again by one whole pass with the same uniforms."""
    monkeypatch.setattr("cfbench.models.neural.decoding.LEAST_FEEDBACK", torch.inf)  # barely trained
    panel, horizon = seasonal_panel(), 40
    model = fitted(network(target=target), panel).model
    rows, origins = torch.arange(4), torch.full((4,), panel.length)
    windows = WindowDataset(Query(panel, horizon), model.spec, horizon, regular(panel), CPU).windows(
        rows, origins
    )
    uniforms = Uniforms.keyed(0, 0, panel.ids, 3).draw(horizon, 2).permute(2, 3, 0, 1)
    with torch.inference_mode():
        path = sample_levels(model, windows, uniforms, NO_LIMITS)[0][..., 2].T
        values = windows.loc[:, None] + windows.scale[:, None] * path
        longer = panel_of(torch.cat([panel.values, values], 1), panel.clock)
        whole = WindowDataset(Query(longer, 0), model.spec, horizon, regular(longer), CPU).windows(
            rows, origins
        )
        outputs = model.network(model.inputs(model.inputs.features(whole)))
        again = model.head.draw(outputs[:, -horizon:], uniforms[..., 2].permute(1, 2, 0))[0]
    expected = whole.change if target == "change" else whole.level
    torch.testing.assert_close(again, expected[:, -horizon:], atol=2e-3, rtol=1e-3)


def test_a_gated_layer_is_a_dilated_convolution():
    layer, signal = GatedLayer(4, dilation=3, is_last=True), noise(4, 20).float()
    kernel = torch.stack([layer.earlier.weight, layer.now.weight], -1)
    first, second = conv1d(pad(signal, (3, 0)), kernel, layer.earlier.bias, dilation=3).chunk(2)
    gated = layer(signal, pad(signal, (3, -3)))[1]
    torch.testing.assert_close(gated, 2 * (first / 2).tanh() * second.sigmoid())


def test_wavenets_last_steps_are_those_of_its_whole_pass():
    network = WaveNetNetwork(cfbench.Sizes(4, 5, 16, 3), skip_width=6, layers=4)
    for length in (5, 17, 40):
        inputs = noise(2, length, 4).float()
        torch.testing.assert_close(network.last(inputs, 3), network(inputs)[:, -3:])


def test_the_loss_over_bins_has_torchs_value_and_gradient():
    head, target, weights = BinnedHead(24), 3 * noise(4, 5).float(), noise(4, 5, seed=1).float()
    outputs = (50 * noise(4, 5, 24)).float().requires_grad_()
    bins = torch.bucketize(target, head.edges[1:-1])
    theirs = cross_entropy((outputs + head.prior).mT, bins, reduction="none") + head.edges.diff().log()[bins]
    ours = head.loss(outputs, target, torch.tensor(False))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-5)
    slopes = [torch.autograd.grad((loss * weights).sum(), outputs) for loss in (ours, theirs)]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=0)


def test_the_student_t_loss_is_scipys():
    df, loc, scale, target = 2 + 5 * noise(4, 50).abs()
    expected = -stats.t.logpdf(3 * target, df, loc, scale)
    torch.testing.assert_close(student_t_loss(df, loc, scale, 3 * target), torch.from_numpy(expected))


def test_dropout_drops_its_share_and_follows_its_key():
    def dropped(key):
        with dropout.keyed(key):
            return dropout.Dropout(0.25)(torch.ones(40_000))

    assert dropped(0).equal(dropped(0)) and not dropped(0).equal(dropped(1))
    assert dropped(0).unique().tolist() == pytest.approx([0, 4 / 3])
    assert float(dropped(0).mean()) == pytest.approx(1, abs=0.01)


def test_a_block_is_torchs_attention_within_its_reach():
    block, inputs = AttentionBlock(8, heads=2, reach=3, dropout=0.0), noise(2, 7, 8).float()
    mask = torch.full((2, 7, 7), -torch.inf)
    for step in range(7):
        for back in range(min(3, step + 1)):
            mask[:, step, step - back] = block.bias[:, back]
    queries, keys_values = block.project(inputs)
    keys, values = keys_values[:, None].expand(-1, 2, -1, -1).chunk(2, -1)
    attended = scaled_dot_product_attention(queries.transpose(1, 2), keys, values, mask).transpose(1, 2)
    torch.testing.assert_close(block(inputs)[0], block.finish(inputs, attended))


@pytest.mark.parametrize(
    "head", [StudentTHead(), BinnedHead(32), BinnedHead(37)], ids=["student", "bins", "prime"]
)
def test_a_head_draws_from_the_density_that_it_is_trained_on(head):
    outputs, grid = noise(head.outputs).float(), torch.linspace(-30, 30, 60_001)
    mass = (-head.loss(outputs.expand(len(grid), -1), grid, torch.tensor(False))).exp().double() * 0.001
    uniforms = Uniforms.keyed(0, 0, ["a", "b"], 20_000).draw()
    draws, mean = head.draw(outputs.expand(20_000, -1), uniforms)
    assert float(mass.sum()) == pytest.approx(1, abs=2e-3)
    assert float(mean[0]) == pytest.approx(float((mass * grid).sum()), abs=0.01)
    ranks = mass.cumsum(0)[torch.searchsorted(grid, draws).clamp(max=60_000)]
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


@pytest.mark.parametrize("network", [*NETWORKS, lambda: cfbench.Neural(MLP)])
def test_a_network_learns_a_known_autoregression(network):
    """x = -0.8 x' + noise, which neither the mean nor the last value forecasts."""
    values = noise(60, 200)
    for step in range(1, 200):
        values[:, step] -= 0.8 * values[:, step - 1]
    dataset = hold_out("ar", panel_of(values), 2)
    replica = fitted(network(), dataset.train, horizon=2, steps=200)
    forecast = replica.forecast(dataset.query(0), Uniforms.keyed(0, 0, dataset.panel.ids, 400))
    assert (forecast.mean - values[:, -3:-2] * torch.tensor([-0.8, 0.64])).square().mean().sqrt() < 0.45
    width = (forecast.quantiles[..., -1] - forecast.quantiles[..., 0]).mean(0)
    assert width.tolist() == pytest.approx([2.563, 2.563 * 1.64**0.5], rel=0.15)


def test_paths_in_logs_cannot_run_away():
    panel = panel_of(noise(4, 150).exp())
    replica = fitted(cfbench.DeepAR(target="change"), panel)
    replica.model.network.output.bias.data[0] = 50
    forecast = replica.forecast(Query(panel, 20), Uniforms.keyed(0, 0, panel.ids, 20))
    assert (
        replica.transform.log.all() and (forecast.quantiles.amax((1, 2)) <= 5.01 * panel.values.amax(1)).all()
    )
    assert (forecast.mean.amax(1) <= 10 * panel.values.amax(1)).all()
    assert any("a limit that binds here: 4 series" in note for note in replica.notes)


def test_forecasts_do_not_depend_on_units():
    panel, uniforms = seasonal_panel(), Uniforms.keyed(0, 0, seasonal_panel().ids, 20)
    rescaled = replace(panel, values=panel.values * 2.0**-40)
    plain, small = (fitted(cfbench.DeepAR(), p).forecast(Query(p, 5), uniforms) for p in (panel, rescaled))
    torch.testing.assert_close(small.quantiles * 2.0**40, plain.quantiles)


def test_a_series_forecast_does_not_depend_on_its_neighbours():
    panel = seasonal_panel()
    replica, some = (
        fitted(cfbench.DeepAR(), panel),
        replace(panel, values=panel.values * torch.tensor([[-3], [50], [1], [1]])),
    )
    whole, part = (replica.forecast(Query(p, 5), Uniforms.keyed(0, 0, p.ids, 20)) for p in (panel, some))
    torch.testing.assert_close(part.quantiles[2:], whole.quantiles[2:], atol=1e-4, rtol=0)


def test_training_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    fitted(cfbench.Transformer(dropout=0.1), seasonal_panel())
    assert torch.equal(torch.get_rng_state(), before)


def test_a_loss_that_turns_nan_says_what_to_lower():
    with pytest.raises(ModelError, match=r"NaN or infinite at step \d+. Lower trainer.learning_rate"):
        fitted(cfbench.Transformer(), seasonal_panel(), steps=30, learning_rate=1e30)


class WrongShape(cfbench.StepNetwork):
    def __init__(self, sizes):
        super().__init__()

    def forward(self, inputs):
        return inputs[..., 0]


def test_unusable_networks_and_settings_are_named():
    with pytest.raises(ModelError, match=r"WrongShape.forward must return \[2, 32, 3\]"):
        fitted(cfbench.Neural(WrongShape), seasonal_panel())
    with pytest.raises(InputError, match=r"Identity must be a cfbench\.StepNetwork"):
        fitted(cfbench.Neural(nn.Identity), seasonal_panel())
    with pytest.raises(InputError, match=r"multiple of model\.heads"):
        cfbench.Transformer(width=30, heads=4)
    with pytest.raises(InputError, match=r"model\.dropout"):
        cfbench.DeepAR(dropout=1.5)


@pytest.mark.parametrize("share", [0.25, 0.0])
def test_a_share_of_the_training_windows_is_shifted_in_time(share):
    hours = torch.arange(27 * 168).double()[None]
    clock = Clock.of_dates(pd.Timestamp("2024-01-01"), "h")
    panel = panel_of(hours - 100, clock, covariates={"hour": Covariate("known", hours)})
    spec = WindowSpec.choose(panel, 24, None, "level")
    dataset = WindowDataset(Query(panel, 0), spec, spec.span, regular(panel), CPU)
    batches = Batches(dataset, panel, spec.history + 168, panel.length - 24, augmented_share=share)
    windows = batches.draw(torch.rand(5, 1000, generator=stream("slips")).double())[0]
    values = windows.level * windows.scale[:, None]
    jumps = (values.diff() - 1).round()[:, : spec.history]
    assert set(jumps.unique().tolist()) <= {0, 24, 48, 72, 96, 120, 144}
    assert float(jumps.any(1).double().mean()) == pytest.approx(share, abs=0.04)
    assert not jumps[:, -47:].any()
    # A covariate stays beside its own values.
    spread = spec.coding.columns[0].scale
    torch.testing.assert_close(
        windows.known[..., 0].diff().double() * spread, values.diff(), atol=0.01, rtol=0
    )


def test_without_covariates_half_the_augmented_windows_change_in_amplitude():
    daily = (torch.arange(27 * 168) % 24 >= 12).double()[None]
    panel = panel_of(daily - 5, Clock.of_dates(pd.Timestamp("2024-01-01"), "h"))
    spec = WindowSpec.choose(panel, 24, None, "level")
    dataset = WindowDataset(Query(panel, 0), spec, spec.span, regular(panel), CPU)
    batches = Batches(dataset, panel, spec.history + 168, panel.length - 24, augmented_share=0.25)
    windows = batches.draw(torch.rand(5, 2000, generator=stream("lulls")).double())[0]
    values = windows.loc[:, None] + windows.level * windows.scale[:, None] + 5
    peaks = values[:, spec.history :].nan_to_num(0.0).amax(1)
    assert float(((peaks - 1).abs() > 1e-4).double().mean()) == pytest.approx(0.125, abs=0.025)
    assert [float(peaks.min()), float(peaks.max())] == pytest.approx([0.5, 1.1], abs=0.02)
    earlier = values[:, : spec.history - 120]
    torch.testing.assert_close(earlier, earlier.round(), atol=1e-5, rtol=0)
    assert values[:, : spec.history].min() > -1e-5
