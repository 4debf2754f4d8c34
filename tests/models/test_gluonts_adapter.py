"""GluonTS's estimators and predictors under the audit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from gluonts.model import Predictor
from gluonts.model.forecast import QuantileForecast
from gluonts.model.predictor import RepresentablePredictor
from gluonts.model.seasonal_naive import SeasonalNaivePredictor
from gluonts.torch import DeepAREstimator, SimpleFeedForwardEstimator
from gluonts.torch.model.forecast import DistributionForecast
from lightning.pytorch import Callback

import cfbench
from cfbench.cli.main import main
from cfbench.data.clock import Clock
from cfbench.data.edits import Query
from cfbench.data.panel import Covariate
from cfbench.data.windows import hold_out
from cfbench.errors import InputError, ModelError
from cfbench.models.external.gluonts_estimator import ESTIMATORS
from cfbench.models.external.gluonts_fields import entries
from cfbench.models.interface import FitSettings
from cfbench.randomness import Uniforms
from tests.support import noise, panel_of

ONE_STEP = cfbench.Training(max_steps=1, batch_size=2)
COVARIATES = {
    "price": Covariate("known", noise(3, 40).exp()),
    "promo": Covariate("known", (noise(3, 40, seed=1) > 0).double(), ("no", "yes")),
    "visits": Covariate("past", noise(3, 40, seed=2)),
    "area": Covariate("static", noise(3, 1)),
    "region": Covariate("static", torch.tensor([[0], [1], [torch.nan]]).double(), ("north", "south")),
}
DATASET = hold_out(
    "data", panel_of(noise(3, 40, seed=3), Clock.of_dates("2024-01-01", "D"), covariates=COVARIATES), 2
)
UNUSED = {
    "DeepAR": "'visits'",
    "DeepNPTS": "'visits'",
    "PatchTST": "'visits', 'area', 'region'",
    "TemporalFusionTransformer": None,
    "TiDE": "'visits'",
    "WaveNet": "'visits'",
}
NEEDED = {"DeepNPTS": {"context_length": 8}, "PatchTST": {"patch_len": 4}, "WaveNet": {"num_bins": 32}}


def forecast(replica, query=None):
    return replica.forecast(query or DATASET.query(0), Uniforms.keyed(0, 0, DATASET.panel.ids, 10))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_named_estimator_trains_reads_what_it_can_and_reloads(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = cfbench.GluonTS(name, **NEEDED.get(name, {}))
    (replica,) = model.fit(DATASET.train, FitSettings(2, 1, training=ONE_STEP))
    unused = UNUSED.get(name, ", ".join(map(repr, COVARIATES)))
    assert replica.notes == ((f"GluonTS's {name} does not use the covariates {unused}.",) if unused else ())
    query, plain = DATASET.query(0), forecast(replica)
    dearer = forecast(replica, replace(query, future={**query.future, "price": 9 * query.future["price"]}))
    assert plain.quantiles.shape == (3, 2, 9) and plain.quantiles.equal(dearer.quantiles) == (
        name not in UNUSED
    )
    if name != "DeepNPTS":
        assert forecast(model.restore(replica.state(), ONE_STEP)).quantiles.equal(plain.quantiles)
    assert not list(tmp_path.iterdir())


def test_the_command_line_trains_for_max_steps_and_evaluates_again(tmp_path):
    sizes = ["dataset=ar", "dataset.series=3", "dataset.length=40", "dataset.horizon=2", "report=false"]
    model = [
        "model=gluonts_deepar",
        "+model.hidden_size=4",
        "+model.num_batches_per_epoch=2",
        "trainer.max_steps=3",
    ]
    assert main(["train", *model, *sizes, f"out={tmp_path / 'a'}"]) == 0
    assert main(["evaluate", f"run={tmp_path / 'a'}", "report=false", f"out={tmp_path / 'b'}"]) == 0
    losses = pd.read_csv(tmp_path / "a/losses.csv").pivot(index="step", columns="replica", values="loss")
    assert losses.shape == (3, 2) and not losses[0].equals(losses[1])
    assert (tmp_path / "a/results.csv").read_text() == (tmp_path / "b/results.csv").read_text()


class Journal:
    checkpoint = None

    def latest_checkpoint(self):
        return self.checkpoint

    def save_checkpoint(self, checkpoint):
        self.checkpoint = checkpoint

    def record_losses(self, losses):
        self.losses = losses


def test_a_resumed_fit_equals_an_uninterrupted_one():
    model, checkpoints = cfbench.GluonTS("SimpleFeedForward"), Journal()
    model.fit(DATASET.train, FitSettings(2, 1, training=ONE_STEP, checkpoints=checkpoints))
    resumed, whole = (
        model.fit(DATASET.train, FitSettings(2, 2, 0, ONE_STEP, j)) for j in (checkpoints, None)
    )
    assert all(forecast(a).mean.equal(forecast(b).mean) for a, b in zip(resumed, whole, strict=True))
    assert checkpoints.losses.shape == (1, 2) and not forecast(whole[0]).mean.equal(forecast(whole[1]).mean)


def test_an_estimator_object_is_copied_and_its_forecasts_are_gluonts_own():
    estimator = SimpleFeedForwardEstimator(3, num_batches_per_epoch=1, trainer_kwargs={"max_epochs": 1})
    before = dict(estimator.trainer_kwargs)
    audit = cfbench.audit(estimator, DATASET, interventions=[])
    assert estimator.trainer_kwargs == before and audit.value("disagreement") > 0 < audit.value("mase")
    dataset = [
        {"start": pd.Period("2024-01-01"), "target": row.float().numpy()} for row in DATASET.train.values
    ]
    expected = [own.quantile(0.9)[:2] for own in audit.replicas[1].predictor.predict(dataset)]
    np.testing.assert_allclose(audit.forecasts.query("replica == 1")["q90"], np.ravel(expected), rtol=1e-5)


def test_a_training_that_fails_late_is_an_error_not_a_half_trained_model():
    class Fails(Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch:
                raise OSError("disk full")

    estimator = SimpleFeedForwardEstimator(
        2, num_batches_per_epoch=1, trainer_kwargs={"callbacks": [Fails()]}
    )
    with pytest.raises(ModelError, match="SimpleFeedForwardEstimator raised OSError: disk full"):
        cfbench.audit(estimator, DATASET)


class Recorder(Predictor):
    def predict(self, dataset, **options):
        self.seen = [{key: np.copy(value) for key, value in entry.items()} for entry in dataset]
        for entry in dataset:
            entry["target"][:] = 0
            quantiles = np.arange(3.0)[:, None].repeat(self.prediction_length, 1)
            yield QuantileForecast(quantiles, entry["start"], ["0.1", "0.5", "0.9"])


def test_a_gluonts_dataset_reaches_a_predictor_as_it_was_given():
    given = [
        {
            "item_id": f"item {length}",
            "start": pd.Period("2024-03", "M") - length,
            "target": np.r_[1, np.nan, np.arange(length - 2.0)],
            "feat_dynamic_real": noise(11, length).float().numpy(),
            "feat_dynamic_cat": np.arange(length)[None] % 3 + 2,
            "past_feat_dynamic_real": noise(1, length).float().numpy(),
            "feat_static_cat": np.array([length, 4]),
            "feat_static_real": np.array([0.5]),
        }
        for length in (12, 15)
    ]
    predictor = Recorder(3)
    audit = cfbench.audit(predictor, given, 3, interventions=[])
    for entry, seen in zip(given, predictor.seen, strict=True):
        assert set(seen) == set(entry)
        for key, value in entry.items():
            np.testing.assert_array_equal(
                seen[key], value[..., :-3] if key.startswith(("past", "target")) else value
            )
    assert audit.value("width80") == 2 and given[0]["target"][0] == 1


@pytest.mark.parametrize(
    ("clock", "start"),
    [
        (Clock.of_dates("2024-01-01", "QS"), pd.Period("2024Q1")),
        (Clock.of_dates("2024-02-29", "QE-NOV"), pd.Period("2024-02", "Q-NOV")),
        (Clock.of_dates("2024-01-01", "YS"), pd.Period("2024")),
        (Clock.of_dates("2024-01-03", "W-WED"), pd.Period("2024-01-03", "W-WED")),
        (
            Clock.of_dates(pd.Timestamp("2024-01-01 05:15", tz="Asia/Tokyo"), "15min"),
            pd.Period("2024-01-01 05:15", "15min"),
        ),
        (Clock(season=24), pd.Period("2000-01-01", "h")),
    ],
)
def test_every_clock_becomes_a_period(clock, start):
    assert entries(Query(panel_of([[torch.nan, 1, 2]], clock), 0), {})[0]["start"] == start + 1


def test_a_point_predictor_gives_the_numbers_of_our_own_naive_model():
    theirs = cfbench.audit(SeasonalNaivePredictor(2, 7), DATASET, trained_until="cutoff")
    assert theirs.value("mase") == pytest.approx(
        cfbench.audit(cfbench.SeasonalNaive(), DATASET).value("mase")
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Recorder(1), "prediction_length 1, shorter than the horizon of 2"),
        (DeepAREstimator("D", 1), "prediction_length 1"),
        (Recorder(2, lead_time=1), "lead_time"),
        (cfbench.GluonTS("os.system"), "model.estimator must be one of"),
        (cfbench.GluonTS("DeepAR", hiden_size=3), "no setting 'hiden_size'"),
        (cfbench.GluonTS("PatchTST"), r"needs \+model.patch_len="),
    ],
)
def test_what_cannot_work_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        cfbench.audit(model, DATASET)


class Counts(RepresentablePredictor):
    """Poisson(4) on a device that it can only be moved off."""

    device = "meta"

    def to(self, device):
        self.device = device
        return self

    def predict_item(self, item):
        rate = torch.full((self.prediction_length,), 4.0, device=self.device)
        return DistributionForecast(torch.distributions.Poisson(rate), item["start"] + len(item["target"]))


def test_a_predictor_is_moved_to_the_device_and_may_lack_an_inverse_cdf():
    predictor, settings = Counts(prediction_length=8), {"samples": 2000, "interventions": []}
    audit = cfbench.audit(
        predictor, cfbench.LinearAR(series=3), training=cfbench.Training(accelerator="cpu"), **settings
    )
    assert audit.forecasts[["mean", "q10", "q50", "q90"]].median().tolist() == pytest.approx(
        [4, 2, 4, 7], abs=0.1
    )
    assert predictor.device == "meta"
