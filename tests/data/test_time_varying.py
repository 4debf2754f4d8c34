import numpy as np
import pytest
import torch

from cfbench.data.edits import Edit
from cfbench.data.simulators.drifting_graph import RandomSystems
from cfbench.data.simulators.time_varying import TimeVarying


def setting(series, step, value):
    return Edit(torch.tensor([series]), torch.tensor([step]), torch.tensor([value]).double())


def test_the_values_obey_the_equations():
    system = RandomSystems(4, 3000, 0.6, changing_variances=True, order=2, lags=2, missing=0.1).draw(0)
    residuals = system.values.clone()
    for (cause, effect, lag), path in system.paths().items():
        residuals[lag:, effect] -= path[lag:] * system.values[: 3000 - lag, cause]
    torch.testing.assert_close(residuals, system.shocks)
    assert float((residuals / (system.log_variances / 2).exp()).std()) == pytest.approx(1, abs=0.03)
    assert float(system.with_gaps().isnan().double().mean()) == pytest.approx(0.1, abs=0.01)


def test_the_defaults_are_the_studys_ranges():
    system = RandomSystems(40, 2).draw(0)
    edges = system.structure.cause >= 0
    assert int(edges.sum()) == pytest.approx(0.3 * 780, abs=40)
    for values, ends in (
        (system.drift.partial[0][edges], (0.8, 0.998)),
        (system.drift.innovation()[edges], (0.01, 0.1)),
        (system.level.exp(), (0.1, 0.5)),
    ):
        assert ends[0] <= values.min() < values.max() <= ends[1]
        assert float(values.max() - values.min()) > 0.8 * (ends[1] - ends[0])


def test_without_edits_the_outcome_is_the_held_out_data_and_the_moments_fit_it():
    dataset = TimeVarying(series=4, length=400, horizon=2, windows=150, outlier_rate=0.02).load(0)
    scores = []
    for window in range(150):
        truth = dataset.oracle.truth(dataset.query(window), [])
        torch.testing.assert_close(truth.outcome, dataset.held_out(window).values)
        scores.append((truth.outcome - truth.mean) / truth.variance.sqrt())
    assert float(torch.stack(scores).mean()) == pytest.approx(0, abs=0.1)
    assert float(torch.stack(scores).std()) == pytest.approx(1, abs=0.15)


def test_do_has_the_effect_of_the_expected_coefficient():
    dataset = TimeVarying(series=2, length=100, horizon=1, windows=1, edge_probability=1, lags=0).load(0)
    system, query = dataset.oracle.system, dataset.query(0)
    (((cause, effect, _), path),) = system.paths().items()
    assert float(dataset.oracle.truth(query, [setting(cause, 0, 10.0)]).mean[effect]) == pytest.approx(
        float(10 * system.drift.partial[0, 0, effect] * path[98])
    )
    forced, plain = (dataset.oracle.truth(query, edits) for edits in ([setting(effect, 0, 10.0)], []))
    np.testing.assert_array_equal(torch.stack(forced)[:, cause], torch.stack(plain)[:, cause])
    assert torch.stack(forced)[:, effect, 0].tolist() == [10, 0, 10]
