import io

import numpy as np
import pandas as pd
import pytest

import cfbench
from cfbench.cli.main import main
from cfbench.errors import InputError, RunError
from tests.support import OWN_MODELS, PUBLISHED, built

STEPS, HORIZON = 400, 4
DATES = pd.date_range("2023-01-01", periods=STEPS + HORIZON)
LAST, FIRST_AHEAD = (str(date.date()) for date in DATES[STEPS - 1 : STEPS + 1])
HEADER = "unique_id,column,start,end,op,value"


def scenario(*lines):
    return pd.read_csv(io.StringIO("\n".join([HEADER, *lines])))


def chain(seed=0):
    """x drives y a step later, in units a thousand times larger."""
    shocks, values = np.random.default_rng(seed).normal(size=(STEPS, 2)), np.zeros((STEPS, 2))
    for step in range(1, STEPS):
        values[step] = np.array([[0.5, 0.0], [0.8, 0.0]]) @ values[step - 1] + shocks[step] * [1, 0.3]
    return pd.DataFrame({"ds": DATES[:STEPS], "x": values[:, 0], "z": 1000 * values[:, 1]})


def sales():
    generator = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([["=a", "b"], DATES[:STEPS]], names=["shop", "date"]).to_frame(
        index=False
    )
    table["price"] = generator.uniform(2, 4, len(table))
    return table.assign(units=900 / table["price"] ** 2 * generator.lognormal(0, 0.05, len(table)))


def fitted(model, data, replicas=None, **options):
    return cfbench.audit(
        model, data, HORIZON, replicas=replicas, interventions={}, metrics=["width"], **options
    )


@pytest.fixture(scope="module")
def system():
    return fitted(cfbench.VAR(order=1, difference=0, cross=True, penalty=1e-6), chain(), 12, season=1)


@pytest.fixture(scope="module")
def shops():
    return fitted(cfbench.VAR(), sales(), 3, known=["price"])


@pytest.fixture(scope="module")
def shops_folder(shops, tmp_path_factory):
    return shops.save(tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(("date", "start"), [(LAST, 1), (FIRST_AHEAD, 0)])
def test_a_change_travels_down_the_chain_in_the_datas_units(system, date, start):
    answer = cfbench.whatif(system, scenario(f"x,,{date},{date},add,2"))
    table = answer.table.set_index("unique_id")
    assert list(answer.table) == ["unique_id", "ds", "plain", "intervened", "effect", "low", "high"]
    assert table.loc["x", "ds"].tolist() == DATES[STEPS:].tolist()
    path = 2 * 0.5 ** np.arange(HORIZON + 1)
    truth = np.r_[path[start:][:HORIZON], 800 * np.r_[0, path][start:][:HORIZON]]
    np.testing.assert_allclose(
        table["effect"] / np.repeat([1, 800], HORIZON), truth / np.repeat([1, 800], HORIZON), atol=0.15
    )
    assert (table["low"] - 1e-9 <= truth).all() and (truth <= table["high"] + 1e-9).all()
    np.testing.assert_allclose(table["intervened"] - table["plain"], table["effect"], atol=1e-9)
    assert any("same-period" in note for note in answer.notes) == (date == FIRST_AHEAD)


def test_the_forecast_starts_from_the_last_observation_not_from_the_test_window(system):
    last = chain()["x"].iloc[-1]
    table = cfbench.whatif(system, scenario(f"x,,{LAST},{LAST},set,0")).table.set_index("unique_id")
    assert table.loc["z", "effect"].iloc[0] == pytest.approx(-800 * last, rel=0.05)


def test_a_forced_value_is_met_exactly_and_a_null_scenario_changes_nothing(system):
    forced = cfbench.whatif(system, scenario("z,,,,set,123"), horizon=6).table
    np.testing.assert_allclose(forced.query("unique_id == 'z'")["intervened"], [123] * 6)
    null = cfbench.whatif(system, scenario(f",,{LAST},,add,0"))
    assert (null.table[["effect", "low", "high"]] == 0).all(axis=None)
    assert "changes nothing" in repr(null) and null.plot().axes


@pytest.mark.parametrize("name", OWN_MODELS + PUBLISHED)
def test_every_model_takes_edits_to_the_history(name):
    run = fitted(built("model", name), chain().iloc[-60:], training=cfbench.Training(max_steps=2), samples=4)
    answer = cfbench.whatif(run, scenario(f"x,,{DATES[STEPS - 7].date()},{LAST},add,3"), samples=4)
    assert answer.table.query("unique_id == 'x'")["effect"].abs().max() > 0
    assert answer.table["low"].isna().all() == (len(run.replicas) == 1)
    if not run.replicas[0].takes_forced_values:
        with pytest.raises(InputError, match=f"only to the history, which ends at {LAST}"):
            cfbench.whatif(run, scenario("x,,,,set,3"))


def test_an_outside_function_is_asked_too():
    run = fitted(lambda history, horizon: np.tile(history[:, -1:, None], (1, 1, horizon)), chain())
    assert cfbench.whatif(run, scenario(f"x,,{LAST},{LAST},add,3")).totals[
        "effect"
    ].tolist() == pytest.approx([12, 0])


def test_a_price_cut_with_held_and_with_planned_prices(shops):
    cut = [{"column": "price", "op": "multiply", "value": 0.9}]
    held = cfbench.whatif(shops, cut, expected_sign=1, doses=[-1, 2])
    np.testing.assert_allclose(held.totals["relative"], 0.9**-2 - 1, rtol=0.05)
    np.testing.assert_allclose(
        held.by_dose.groupby("dose")["effect_relative"].mean(),
        np.array([1.1, 1, 0.9, 0.8]) ** -2 - 1,
        rtol=0.05,
    )
    np.testing.assert_allclose(
        held.table.groupby("unique_id")["plain"].mean(),
        900 / sales().groupby("shop")["price"].last() ** 2,
        rtol=0.03,
    )
    summary = held.summary.set_index("metric")["value"]
    assert (summary["unresponsive"], summary["wrong_sign"]) == (0, 1)
    assert summary["effect_total"] == pytest.approx(held.table["effect"].sum())
    assert any("'price' stays at its last value" in note for note in held.notes)

    plan = pd.DataFrame({"date": DATES[STEPS:], "price": [3, 3, 3, 2.1]})
    planned = cfbench.whatif(shops, cut, plan)
    np.testing.assert_allclose(planned.by_step["plain"], 2 * 900 / plan["price"] ** 2, rtol=0.03)
    assert not any("held" in note for note in planned.notes)
    assert "out of the range seen in training in 2 of 2 series" in planned.warnings[0]
    with pytest.raises(InputError, match="no planned 'price'"):
        cfbench.whatif(shops, cut, plan[:3])


def test_the_command_writes_what_python_gives_and_overwrites_nothing(shops, shops_folder, tmp_path, capsys):
    file, out = tmp_path / "cut (1).csv", tmp_path / "answer"
    file.write_text(f"{HEADER}\n=a,price,,,multiply,0.9\n")
    command = ["whatif", f"run={shops_folder}", f"scenario={file}", f"out={out}"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "95% interval" in printed and "nothing unrecorded" in printed
    assert (out / "whatif.png").read_bytes().startswith(b"\x89PNG")
    loaded = cfbench.load(out)
    for run in (shops, shops_folder, cfbench.load(shops_folder)):
        pd.testing.assert_frame_equal(cfbench.whatif(run, file).table, loaded.table)
    assert (loaded.table.query("unique_id == 'b'")["effect"] == 0).all()
    assert loaded.plot().axes[0].get_title("left") == "=a"

    before = (out / "whatif.csv").read_bytes()
    assert main(command) == 0
    file.write_text(f"{HEADER}\nb,price,,,multiply,0.9\n")
    assert main(command) == 1 and "another scenario" in capsys.readouterr().err
    assert (out / "whatif.csv").read_bytes() == before
    with pytest.raises(RunError, match="holds no fitted model"):
        cfbench.whatif(out, file)


def test_a_bad_scenario_leaves_no_folder(shops_folder, tmp_path, capsys):
    (tmp_path / "s.csv").write_text(f"{HEADER}\nc,price,,,multiply,0.9\n")
    assert main(["whatif", f"run={shops_folder}", f"scenario={tmp_path}/s.csv", f"out={tmp_path}/out"]) == 1
    assert "no series 'c'" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_load_gives_each_table(shops, shops_folder):
    run = cfbench.load(shops_folder)
    pd.testing.assert_frame_equal(run.table, shops.table)
    pd.testing.assert_frame_equal(run.forecasts, shops.forecasts)
    assert run.notes == shops.notes and len(run.replicas) == 3 and not hasattr(run, "edges")
    with pytest.raises(RunError, match="not a run folder"):
        cfbench.load(shops_folder.parent)


def test_dates_with_a_time_zone_survive_saving_and_names_stay_text(tmp_path):
    hours = pd.date_range("2024-03-29", periods=48, freq="h", tz="Europe/Zurich")
    run = fitted(
        cfbench.SeasonalNaive(), pd.DataFrame({"ds": hours, "unique_id": "<b>$x$", "y": np.arange(48.0)})
    )
    answer = cfbench.whatif(run, scenario(",,2024-03-30 00:00,2024-03-30 00:00,add,1"))
    assert answer.table["effect"].tolist() == [1, 0, 0, 0] and "<b>" not in answer._repr_html_()
    pd.testing.assert_frame_equal(cfbench.load(answer.save(tmp_path)).table, answer.table)
