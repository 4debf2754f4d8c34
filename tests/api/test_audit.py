"""cfbench.audit as a user calls it."""

import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import cfbench
from cfbench.cli.main import main
from cfbench.errors import InputError, ModelError, RunError

ACCURACY = {"rmse", "mase", "wql", "coverage80"}
DATES = pd.date_range("2024-01-01", periods=40)


@pytest.fixture
def data():
    values = 50 + np.random.default_rng(0).normal(size=(3, 40)).cumsum(1)
    ids = np.repeat(["a", "b", "c"], 40)
    return pd.DataFrame({"unique_id": ids, "ds": np.tile(DATES, 3), "y": values.ravel()})


def last(history, horizon):
    return history[:, -1, None, None] + np.linspace(-1, 1, 9)[:, None] * np.ones(horizon)


def average(history, horizon):
    return last(history[:, -5:].mean(1, keepdims=True), horizon)


def test_the_table_is_worked_out_by_hand(data):
    audit = cfbench.audit([last, average], data, horizon=4, trained_until="cutoff")
    values = data["y"].to_numpy().reshape(3, 40)
    first, second = values[:, 35], values[:, 31:36].mean(1)
    errors = [np.sqrt(np.mean((values[:, 36:] - loc[:, None]) ** 2)) for loc in (first, second)]
    assert list(audit.table) == ["dataset", "model", "condition", "metric", "value", "low", "high"]
    assert audit.value("rmse") == pytest.approx(np.mean(errors))
    assert audit.value("disagreement") == pytest.approx(np.sqrt(np.mean((first - second) ** 2)))
    assert audit.value("width80") == pytest.approx(1.5)  # from the second of nine samples to the eighth


def test_long_wide_gluonts_and_file_data_give_one_table(data, tmp_path):
    wide = data.pivot(index="ds", columns="unique_id", values="y")
    entries = [{"item_id": name, "start": pd.Period(DATES[0], "D"), "target": wide[name]} for name in wide]
    data.to_parquet(tmp_path / "data.parquet")
    tables = [
        cfbench.audit([last, average], d, 4).table for d in (data, wide, entries, tmp_path / "data.parquet")
    ]
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_a_fit_function_sees_only_training_data_and_gets_its_own_seeds(data):
    calls = []

    def fit(data, seed):
        calls.append((data["ds"].max(), seed))
        return lambda history, horizon: last(history, horizon) + seed % 97

    audit = cfbench.audit(fit, data, 4, windows=2, replicas=3)
    assert {date for date, _ in calls} == {DATES[31]} and len({seed for _, seed in calls}) == 3
    assert set(audit.table["metric"]) >= ACCURACY and audit.value("disagreement") > 0


def test_a_fitted_model_has_no_accuracy_rows_until_its_training_is_dated(data):
    for until in (None, DATES[-1]):
        audit = cfbench.audit([last, average], data, 4, trained_until=until)
        assert not ACCURACY & set(audit.table["metric"])
        assert any("trained_until" in note for note in audit.notes)


@pytest.mark.parametrize(
    ("dates", "until", "scored"),
    [
        (DATES, "2024-02-07", 2),
        (DATES, DATES[37] + pd.Timedelta(hours=20), 2),
        (DATES, DATES[37].date(), 2),
        (DATES, "2020", 4),
        (pd.date_range("2024-01-01 10:00", periods=40, freq="h"), "2024-01-02", 2),
        (pd.date_range("2024-01-01 10:00", periods=40, freq="h", tz="Asia/Tokyo"), "2024-01-02", 2),
        (pd.date_range("2024-01-01 10:00", periods=40, freq="h", tz="Asia/Tokyo"), "2024-01-02T15:00Z", 1),
        (pd.date_range("2020-01-31", periods=40, freq="ME"), pd.Timestamp("2023-03-01"), 1),
        (pd.date_range("2020-01-01", periods=40, freq="MS"), pd.Period("2023-02"), 2),
        (np.arange(10, 410, 10), 385, 2),
    ],
)
def test_accuracy_counts_only_dates_after_trained_until(data, dates, until, scored):
    one = pd.DataFrame({"ds": dates, "y": data["y"][:40]})
    audit = cfbench.audit(last, one, 4, trained_until=until, interventions=[])
    errors = one["y"][-scored:] - one["y"][35]
    assert audit.value("rmse") == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_a_forecaster_that_writes_into_its_input_corrupts_nothing(data):
    buffer = np.empty((3, 9, 4))

    def vandal(history, horizon):
        buffer[:] = last(history, horizon)
        history[:] = -1
        return buffer

    def frame_vandal(history_df, future_df):
        answer = future_df.merge(history_df.groupby("unique_id", as_index=False)["y"].last())
        history_df["y"].to_numpy()[:] = -1
        future_df["ds"].to_numpy()[:] = 0
        return answer

    def point(history, horizon):
        return history[:, -1:].repeat(horizon, 1)

    before = data.copy(deep=True)
    for careless, careful in ((vandal, last), (frame_vandal, point)):
        audits = [
            cfbench.audit([f, average], data, 4, trained_until="cutoff", name="m")
            for f in (careless, careful)
        ]
        pd.testing.assert_frame_equal(audits[0].table, audits[1].table)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: 1 / 0, r"called as f\(history: ndarray, horizon: int\), raised ZeroDivisionError"),
        (lambda: np.zeros((3, 4, 9)), r"returned the shape \[3, 4, 9\].*\[3, samples, 4\]"),
        (lambda: np.zeros((2, 9, 4)), r"returned the shape \[2, 9, 4\]"),
        (lambda: np.zeros((3, 0, 4)), r"returned the shape \[3, 0, 4\]"),
        (lambda: None, "returned NoneType"),
        (lambda: np.full((3, 9, 4), "1"), "returned an array of <U1"),
        (lambda: np.where(np.arange(108).reshape(3, 9, 4) == 40, np.nan, 0), "forecast NaN .* series 'b'"),
        (lambda: np.full((3, 4), np.inf), "forecast NaN or infinity"),
    ],
)
def test_a_broken_forecaster_is_named(data, answer, message):
    def broken(history, horizon):
        return answer()

    with pytest.raises(ModelError, match=r"^broken \(forecaster 2 of 2\),? " + message):
        cfbench.audit([last, broken], data, 4)


def test_a_broken_fit_is_named(data):
    with pytest.raises(ModelError, match=r"<lambda>, called as fit\(data, seed\), raised KeyError"):
        cfbench.audit(lambda data, seed: data["price"], data, 4)
    with pytest.raises(ModelError, match="<lambda> returned NoneType"):
        cfbench.audit(lambda data, seed: None, data, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forecaster": []}, "number of forecasters"),
        ({"forecaster": "deepar"}, "not str"),
        ({"forecaster": cfbench.VAR}, "the class VAR"),
        ({"forecaster": lambda history: history}, "must take two arguments"),
        ({"forecaster": cfbench.VAR(), "trained_until": "cutoff"}, "trained by the audit"),
        ({"horizon": None}, "Give the horizon"),
        ({"horizon": 40}, "leave no history"),
        ({"replicas": 3}, "each of the 1 given"),
        ({"trained_until": "soon"}, "must be a date"),
        ({"trained_until": 2024}, "must be a date"),
        ({"interventions": ["across"]}, "one of across_ts"),
        ({"interventions": [cfbench.Change("shift", 1)]}, "dict of Interventions"),
        ({"horizn": 3}, "no argument 'horizn'"),
        ({"data": cfbench.LinearAR(series=2, length=30)}, "its own horizon"),
    ],
)
def test_bad_arguments_are_refused(data, changes, message):
    with pytest.raises(InputError, match=message):
        cfbench.audit(**{"forecaster": last, "data": data, "horizon": 4, **changes})


def test_a_function_with_other_names_can_be_declared(data):
    function = cfbench.Function(partial(lambda a, b, level: b.assign(mean=level), level=7.0), kind="frame")
    assert set(cfbench.audit(function, data, 4).forecasts["mean"]) == {7}


def test_global_generators_follow_the_seed_and_are_put_back(data):
    def noisy(history, horizon):
        shape = (3, 8, horizon)
        return torch.randn(shape, requires_grad=True) + torch.tensor(np.random.rand(*shape)) + random.random()

    def states():
        return np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), random.getstate()

    before = states()
    first, again, other = (cfbench.audit(noisy, data, 4, seed=seed).forecasts for seed in (0, 0, 1))
    assert states() == before and first.equals(again) and not first["mean"].equals(other["mean"])


def test_it_shows_itself_with_the_users_text_as_text(data):
    audit = cfbench.audit(
        [last, average], data, 4, name="<b>", interventions={"<i>": cfbench.Change("shift", 1)}
    )
    page = audit._repr_html_()
    assert "&lt;b&gt; on data" in page and "<b>" not in page and "<i>" not in page
    assert "disagreement (scaled)" in repr(audit) and audit.findings[0][:30] in repr(audit)
    assert audit.plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"must be one of .*by_step"):
        audit.plot("pie")


def test_it_saves_the_folder_that_the_command_line_writes(tmp_path):
    sizes = {"series": 4, "length": 60, "horizon": 2}
    saved = cfbench.audit(cfbench.VAR(), cfbench.LinearAR(**sizes), name="var").save(tmp_path / "python")
    overrides = [f"dataset.{key}={value}" for key, value in sizes.items()]
    assert main(["train", "model=var", "dataset=ar", *overrides, f"out={tmp_path / 'cli'}"]) == 0
    assert main(["evaluate", f"run={saved}", "report=false", f"out={tmp_path / 'again'}"]) == 0
    assert {path.name for path in saved.iterdir()} == {path.name for path in (tmp_path / "cli").iterdir()}
    assert len({(folder / "results.csv").read_text() for folder in tmp_path.iterdir()}) == 1


def test_saving_never_replaces_another_audit(data, tmp_path):
    first, second = (
        cfbench.audit(f, data, 4, name="same") for f in (lambda h, n: last(h, n), lambda h, n: 2 * last(h, n))
    )
    before = (first.save(tmp_path) / "results.csv").read_text()
    with pytest.raises(RunError, match="Nothing was overwritten"):
        second.save(tmp_path)
    assert (tmp_path / "results.csv").read_text() == before and (tmp_path / "report.html").exists()


def test_what_is_bound_to_a_function_stays_out_of_the_folder(data, tmp_path):
    function = partial(lambda history, horizon, key: last(history, horizon), key="s3cret")
    cfbench.audit(function, data, 4, trained_until=DATES[30]).save(tmp_path)
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "2024-01-31" in (tmp_path / "config.yaml").read_text()


def test_a_dataset_is_found_by_its_name():
    dataset = cfbench.audit(last, "nonlinear", 2, interventions=[]).dataset
    assert (dataset.name, dataset.horizon, dataset.panel.series) == ("nonlinear_tanh", 2, 100)
