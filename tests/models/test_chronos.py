import pytest
import torch

import cfbench
from cfbench.errors import InputError, ModelError
from cfbench.models.interface import LEVELS

chronos = pytest.importorskip("chronos")
TINY = "amazon/chronos-bolt-tiny"


@pytest.fixture
def pipeline():
    try:
        return chronos.BaseChronosPipeline.from_pretrained(TINY)
    except OSError:
        pytest.skip(f"needs {TINY} from the Hugging Face Hub")


def test_chronos_bolt_gives_its_own_quantiles_and_no_accuracy_until_dated(pipeline):
    model = cfbench.ChronosBolt(TINY)
    audit = cfbench.audit(
        model, cfbench.LinearAR(series=3, length=50, horizon=4), interventions=["within_ts"]
    )
    context = audit.dataset.train.values.float()
    expected, _ = pipeline.predict_quantiles(context, 4, list(LEVELS))
    found = audit.forecasts.query("condition == 'observational'")[["q10", "q50", "q90"]].to_numpy()
    torch.testing.assert_close(torch.tensor(found).float(), expected[..., [0, 4, 8]].flatten(0, 1))
    assert "mase" not in set(audit.table["metric"]) and audit.value("response", "within_ts") > 0
    assert (
        cfbench.audit(cfbench.ChronosBolt(TINY, "cutoff"), audit.dataset, interventions=[]).value("mase") > 0
    )
    assert model.restore(audit.replicas[0].state(), cfbench.Training()).name == TINY


def test_a_folder_without_weights_is_named(tmp_path):
    with pytest.raises(ModelError, match=f"Loading {tmp_path} raised"):
        cfbench.audit(cfbench.ChronosBolt(tmp_path), cfbench.LinearAR(series=3, length=50))


def test_a_saved_config_cannot_have_other_model_files_read(tmp_path):
    with pytest.raises(InputError, match="only its publisher's own weights"):
        cfbench.ChronosBolt(tmp_path).restore({"index": 0, "notes": ()}, cfbench.Training())
