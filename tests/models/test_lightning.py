"""The modules in a user's own Trainer, and Lightning's options in cfbench's."""

from functools import partial

import lightning.pytorch as lightning
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping
from torch import nn

import cfbench
from cfbench.errors import InputError
from cfbench.models.interface import FitSettings
from tests.cli.commands import numbers, train

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
SMALL = cfbench.LinearAR(series=4, length=90, horizon=4)
QUICK = {"samples": 8, "checks": False, "interventions": [], "metrics": ["accuracy"]}


def data_for(network=None, **given):
    return cfbench.ForecastDataModule(
        network or cfbench.DeepAR(width=8), SMALL, **{"batches_per_epoch": 3} | given
    )


def fit(module, steps, ckpt_path=None, **options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_steps=steps, **{"accelerator": "cpu"} | quiet | options)
    trainer.fit(module, datamodule=module.data, ckpt_path=ckpt_path)
    return trainer


def weights_of(replica):
    return nn.utils.parameters_to_vector(replica.model.parameters()).detach()


class Listener(lightning.Callback):
    def __init__(self):
        self.training, self.validation = [], []

    def on_train_batch_end(self, trainer, *_):
        self.training.append(float(trainer.callback_metrics["train_loss"]))

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.validation.append(module(next(iter(trainer.val_dataloaders))))


def test_a_bare_trainer_trains_it_with_a_users_callback_and_the_audit_takes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, listener = data_for(replicas=3, batches_per_epoch=20), Listener()
    module = cfbench.ForecastModule(data)
    lightning.Trainer(max_steps=40, callbacks=[listener]).fit(module, datamodule=data)
    assert listener.training == pytest.approx(module.losses().mean(1).tolist())
    assert len(listener.training) == 40 and sum(listener.training[-10:]) < sum(listener.training[:10])

    (checkpoint,) = tmp_path.glob("lightning_logs/*/checkpoints/*.ckpt")
    loaded = cfbench.ForecastModule.load_from_checkpoint(checkpoint, data=data, weights_only=True)
    audit = cfbench.audit(loaded, data, out="run", **QUICK)
    assert audit.config["replicas"] == 3 and audit.forecasts.equals(
        cfbench.audit(module, SMALL, **QUICK).forecasts
    )
    again = cfbench.evaluate("run", interventions=[], metrics=["accuracy"])
    pd.testing.assert_frame_equal(again.table, audit.table)


def test_each_replica_trains_as_it_would_alone_in_a_plain_loop():
    data = data_for(validation=False)
    module = cfbench.ForecastModule(
        data,
        0.1,
        clip_norm=0.05,
        optimizer=torch.optim.SGD,
        scheduler=partial(torch.optim.lr_scheduler.ConstantLR, factor=1),
    )
    fit(module, 3)
    for index, replica in enumerate(module.replicas()):
        model = data.recipe.model(0, index)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for examples, _ in data_for(validation=False).train_dataloader():
            optimizer.zero_grad()
            model(examples._make(part[index] for part in examples)).backward()
            assert nn.utils.clip_grad_norm_(model.parameters(), 0.05) > 0.05
            optimizer.step()
        torch.testing.assert_close(weights_of(replica), nn.utils.parameters_to_vector(model.parameters()))


@pytest.mark.parametrize(("algorithm", "norm"), [(None, torch.inf), ("norm", 2)])
def test_the_published_transformer_clips_each_entry_unless_told_otherwise(algorithm, norm):
    data = cfbench.ForecastDataModule(cfbench.PublishedTransformer(), SMALL, replicas=1, validation=False)
    constant = partial(torch.optim.lr_scheduler.ConstantLR, factor=1)
    module = cfbench.ForecastModule(data, 1.0, 0.01, torch.optim.SGD, constant)
    before = weights_of(module.replicas()[0])
    fit(module, 1, gradient_clip_algorithm=algorithm)
    assert (weights_of(module.replicas()[0]) - before).norm(norm).item() == pytest.approx(0.01, rel=1e-3)


def test_each_replica_keeps_the_weights_of_its_own_best_validation():
    data, listener = data_for(replicas=4), Listener()
    module = cfbench.ForecastModule(data, learning_rate=0.3)
    fit(module, 20, callbacks=[listener])
    losses, (examples, _) = torch.stack(listener.validation), next(iter(data.val_dataloader()))
    assert len(losses) == 7 and len(set(losses.argmin(0).tolist())) > 1  # the last epoch is a short one
    kept = [replica.model(examples._make(part[0] for part in examples)) for replica in module.replicas()]
    torch.testing.assert_close(torch.stack(kept), losses.amin(0))


def test_a_subclass_can_add_to_the_loss():
    class Shrunk(cfbench.ForecastModule):
        def training_step(self, batch, batch_idx):
            return (
                super().training_step(batch, batch_idx)
                + 10 * self.weights["network/output/weight"].square().sum()
            )

    plain, shrunk = (kind(data_for(validation=False), 0.03) for kind in (cfbench.ForecastModule, Shrunk))
    fit(plain, 30), fit(shrunk, 30)
    assert shrunk.weights["network/output/weight"].norm() < plain.weights["network/output/weight"].norm() / 3


def test_a_networks_buffers_are_trained_and_its_frozen_weights_are_not():
    class Normed(cfbench.HorizonNetwork):
        def __init__(self, sizes):
            super().__init__()
            self.norm, self.horizon = nn.BatchNorm1d(sizes.width), sizes.horizon
            self.output = nn.Linear(sizes.width, sizes.outputs).requires_grad_(False)

        def forward(self, inputs):
            return self.output(self.norm(inputs.mT).mT[:, -self.horizon :])

    module = cfbench.ForecastModule(data := data_for(cfbench.Neural(Normed), validation=False))
    fit(module, 4)
    first, second = (replica.model.network for replica in module.replicas())
    assert first.norm.num_batches_tracked == 4 and not first.norm.running_mean.equal(second.norm.running_mean)
    assert first.output.weight.equal(data.recipe.model(0, 0).network.output.weight)


def test_a_module_is_audited_only_on_what_it_held_out():
    module = cfbench.ForecastModule(data_for())
    for other in (
        {"data": SMALL, "seed": 1},
        {"data": module.data.dataset.panel.to_frame(), "horizon": 4, "windows": 2},
    ):
        with pytest.raises(InputError, match="trained on other data"):
            cfbench.audit(module, **other)
    with pytest.raises(InputError, match="Drop replicas= and refit="):
        cfbench.audit(module, SMALL, refit=True)
    with pytest.raises(InputError, match="not 64-true"):
        fit(module, 1, precision="64-true")
    with pytest.raises(InputError, match="Lightning trains networks"):
        data_for(cfbench.VAR())


def test_two_processes_take_the_steps_of_one_that_accumulates_two_batches():
    def trained(**options):
        training = cfbench.Training(5, accelerator="cpu", **options)
        replicas = cfbench.DeepAR(width=8, dropout=0.2).fit(
            SMALL.load(0).train, FitSettings(4, 2, 0, training)
        )
        return torch.stack([weights_of(replica) for replica in replicas])

    shared = trained(strategy="ddp", devices=2, max_epochs=1)
    torch.testing.assert_close(shared, trained(accumulate_grad_batches=2, max_epochs=1), atol=1e-4, rtol=0)
    assert not shared.allclose(trained(max_epochs=1), atol=1e-3)


def test_ddp_runs_a_whole_audit_and_writes_one_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cfbench.models.neural.training.checkpointing.CHECKPOINT_SECONDS", 0)
    job = ["trainer.strategy=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "trainer.max_steps=6"]
    assert train(*job, "callbacks=[early_stopping,lr_monitor]", "logger=csv") == 0
    (run,) = tmp_path.glob("*/*")
    assert len(numbers(run)) == 6 and cfbench.load(run).config["trainer"]["devices"] == 2
    (log,) = run.glob("lightning_logs/*/metrics.csv")
    assert pd.read_csv(log)["val_loss"].count() == 3


def test_a_failing_process_ends_the_training_with_its_cause():
    class Failing(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_rank:
                raise MemoryError("no room on rank 1")

    with pytest.raises(cfbench.CfbenchError, match="no room on rank 1"):
        cfbench.audit(
            cfbench.DeepAR(),
            SMALL,
            training=cfbench.Training(3, accelerator="cpu", devices=2, callbacks=[Failing()]),
        )


def test_early_stopping_ends_a_training_and_a_refit_starts_afresh():
    stopping = EarlyStopping("val_loss", min_delta=1e9, patience=2)
    audit = cfbench.audit(
        cfbench.DeepAR(), SMALL, refit=True, training=cfbench.Training(60, callbacks=[stopping]), **QUICK
    )
    assert (
        len(audit.losses) == audit.config["chosen"]["trainer"]["max_steps"] == 6
        and stopping.stopped_epoch == 2
    )
    assert [one.chosen["trainer"]["max_steps"] for one in audit._load_replicas("checkpoints/refits.pt")] == [
        6,
        6,
    ]


@pytest.mark.parametrize("model", ["deepar", "wavenet", "transformer", "wavenet_published"])
def test_mixed_precision_follows_the_full_one_closely(model, tmp_path):
    for name in ("32-true", "bf16-mixed"):
        job = [
            f"model={model}",
            "trainer.max_steps=4",
            f"trainer.precision={name}",
            "checks=false",
            "intervention=[]",
        ]
        assert train(*job, f"out={tmp_path / name}") == 0
    full, mixed = (pd.read_csv(tmp_path / name / "losses.csv")["loss"] for name in ("32-true", "bf16-mixed"))
    assert 1e-5 < (full - mixed).abs().max() < 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("trainer.precison=32", "Did you mean precision?"),
        ("trainer.precision=16-mixed", "bf16-mixed"),
        ("trainer.strategy=fsdp", "must be one of auto, ddp"),
        ("trainer.num_nodes=2", "a Trainer of your own"),
        ("trainer.devices=0", "trainer.devices"),
        ("trainer.logger=csv", "Choose logger="),
        ("trainer.limit_train_batches=1.5", "limit_train_batches"),
        ("callbacks=lr_monitor", "no logger"),
        ("optimizer=sgd +optimizer.momentun=0.5", "momentun"),
        ("model=gluonts_deepar optimizer=sgd", "their own optimizer"),
    ],
)
def test_an_unusable_option_is_named(given, message, tmp_path, capsys):
    assert train(*given.split(), f"out={tmp_path}") == 1
    assert message in capsys.readouterr().err
