import base64
import json
import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from selenium.webdriver.common.by import By

from cfbench.cli.main import main
from cfbench.runs.collection import collect
from cfbench.runs.folder import claim
from tests.cli.commands import train, train_on, wait_until, write_sales

IDS = ("<script>document.title='ran'</script>", r"$\frac{a$ _b^ 日本", "=HYPERLINK(1)", "../../up\x1b")
DATASET, MODEL = "../<img src=x onerror=alert(1)>", "=1+$x_1$</b>"


def report(runs, *arguments):
    return main(["report", f"runs={runs}", *map(str, arguments)])


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two seeds of two models, and their report. Every name that a user chooses is a hostile one."""
    place = tmp_path_factory.mktemp("hostile")
    data, out = write_sales(place / "sales.csv", IDS), place / "deep/sweep"
    shared = [f"dataset.name={DATASET}", "-m", "seed=0,1", f"out={out}", "intervention=[across_ts,within_ts]"]
    assert train_on(data, *shared, "model=seasonal_naive", "report=false") == 0
    assert train_on(data, *shared, "model=var", f"name={MODEL}") == 0
    return out


def test_the_tables_hold_the_runs_means_and_deviations(sweep):
    runs = pd.concat(map(pd.read_csv, sweep.glob("*/results.csv")))
    expected = runs.query("metric == 'width80'").groupby(["model", "condition"])["value"].agg(["mean", "std"])
    widths = pd.read_csv(sweep / "report/tables/width.csv").set_index(["model", "condition"]).sort_index()
    assert widths[["value", "deviation"]].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-12)
    steps = pd.concat(map(pd.read_csv, sweep.glob("*/by_step.csv")))
    second = steps.query("metric == 'disagreement' and step == 2 and condition == 'within_ts'")["value"]
    table = pd.read_csv(sweep / "report/tables/disagreement.csv").set_index(["steps", "condition"])
    assert table["value"]["second", "within_ts"] == pytest.approx(second.mean())


def test_names_stay_text_in_paths_exports_and_figures(sweep):
    assert {path.name for path in sweep.parents[1].iterdir()} == {"sales.csv", "deep"}
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in sweep.rglob("*"))
    for path in sweep.rglob("*.csv"):
        assert not pd.read_csv(path, dtype=str).stack().str.startswith("=").any()
    assert set(pd.read_csv(sweep / "report/tables/worst_series.csv")["unique_id"]) == {
        *IDS[:2],
        "'" + IDS[2],
        IDS[3],
    }
    assert r"\$\textbackslash{}frac\{a\$" in (sweep / "report/tables/worst_series.tex").read_text()
    figures = {path.name: path.read_bytes() for path in (sweep / "report/figures").iterdir()}
    assert figures.keys() == {
        "check.pdf",
        "example.pdf",
        "disagreement.pdf",
        "by_step.pdf",
        "worst_series.pdf",
    }
    assert all(content.startswith(b"%PDF") for content in figures.values())
    drawings = re.findall(r"svg\+xml;base64,([^\"]+)", (sweep / "report/report.html").read_text())
    drawn = "".join(
        text for svg in drawings for text in ElementTree.fromstring(base64.b64decode(svg)).itertext()
    )
    assert MODEL in drawn and (IDS[1] in drawn or IDS[2] in drawn)


def test_the_pages_in_chromium(sweep, browser, tmp_path):
    def check_page():
        assert browser.find_element(By.CSS_SELECTOR, "main > :first-child").get_attribute("id") == "finding"
        text = browser.find_element(By.TAG_NAME, "body").text
        assert all(name in text for name in (DATASET, MODEL, *IDS[:3]))
        assert DATASET in browser.title and not browser.find_elements(By.TAG_NAME, "script")
        images = browser.find_elements(By.TAG_NAME, "img")
        assert len(images) == 5 and all(image.get_property("naturalWidth") > 500 for image in images)
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.get_log("browser") == []
        for width in (1280, 500):
            browser.set_window_size(width, 900)
            assert browser.execute_script(
                "const e = document.documentElement; return e.scrollWidth <= e.clientWidth"
            )

    browser.get((sweep / "report/report.html").as_uri())
    check_page()
    browser.find_element(By.CSS_SELECTOR, "#table-width a[download$=tex]").click()
    wait_until((tmp_path / "width.tex").exists, seconds=20)
    assert (tmp_path / "width.tex").read_text() == (sweep / "report/tables/width.tex").read_text()
    browser.find_elements(By.TAG_NAME, "summary")[-1].click()
    browser.find_element(By.PARTIAL_LINK_TEXT, "seed 1").click()
    assert "seed1" in browser.current_url
    check_page()


def cut(name, keep):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:keep])


def unfinish(folder):
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"finished": False}))


DAMAGES = {
    "unfinished": unfinish,
    "manifest": cut("run.json", 30),
    "no_manifest": lambda folder: (folder / "run.json").unlink(),
    "results": cut("results.csv", 200),
    "no_results": lambda folder: (folder / "results.csv").unlink(),
    "config": cut("config.yaml", -30),
    "forecasts": cut("forecasts.parquet", 1000),
    "data": cut("data.pt", 0),
}


def test_damaged_runs_are_named_and_left_out_and_a_later_report_replaces_the_first(sweep, tmp_path, capsys):
    runs = shutil.copytree(sweep, tmp_path / "moved")
    [source] = runs.glob("1_x_1*seed0*")
    for name, damage in DAMAGES.items():
        damage(shutil.copytree(source, runs / "bad" / name))
    shutil.rmtree(source)
    with claim(runs / "other", "bounds", {}):
        pass
    assert report(runs, "formats=[]") == 0
    printed, page = capsys.readouterr().out, (runs / "report/report.html").read_text()
    assert printed.count("Left out: ") == len(DAMAGES) and "3 runs" in page
    assert all(f"bad/{name}" in printed and f"bad/{name}" in page for name in DAMAGES)
    seeds = pd.read_csv(runs / "report/tables/leaderboard.csv").groupby("model")["runs"].max()
    assert seeds.to_dict() == {"'" + MODEL: 1, "seasonal_naive": 2}
    assert not list((runs / "report/figures").iterdir())


def names(folder):
    runs, left_out = collect(folder)
    return [(run.dataset, run.model, run.seed) for run in runs], left_out


def test_only_seeds_of_one_experiment_share_a_name(tmp_path):
    var = ["model=var", "metric=[accuracy]", "intervention=[]"]
    assert train("-m", *var, "model.order=1,2", "seed=0,1", f"out={tmp_path}") == 0
    assert train(*var, "model.order=1", "dataset.horizon=5", f"out={tmp_path / 'longer'}") == 0
    assert train(*var, "model.order=1", "trainer.accelerator=cpu", f"out={tmp_path / 'x'}") == 0
    assert (
        main(["evaluate", f"run={tmp_path / 'longer'}", "seed=9", "report=false", f"out={tmp_path / 'e'}"])
        == 0
    )
    (tmp_path / "loop").symlink_to(tmp_path)
    runs, [repeated] = names(tmp_path)
    assert runs == [
        *(
            ("seasonal_ar (horizon=4)", f"var (model.order={order})", seed)
            for order in (1, 2)
            for seed in (0, 1)
        ),
        ("seasonal_ar (horizon=5)", "var", 0),
        ("seasonal_ar (horizon=5)", "var (audit seed=9)", 0),
    ]
    assert f"{tmp_path / 'x'} repeats" in repeated


def test_files_of_one_name_are_one_dataset_only_if_they_hold_the_same_values(tmp_path):
    for seed, (place, values) in enumerate([("a", 0), ("b", 0), ("c", 1)]):
        (tmp_path / place).mkdir()
        data = write_sales(tmp_path / place / "sales.csv", seed=values)
        assert (
            train_on(
                data, "model=seasonal_naive", f"seed={seed}", "report=false", f"out={data.parent / 'run'}"
            )
            == 0
        )
    datasets = {seed: dataset for dataset, _, seed in names(tmp_path)[0]}
    assert datasets[0] == datasets[1] != datasets[2] and datasets[2].startswith("sales (data=")
    assert report(tmp_path, "formats=[]", f"out={tmp_path / 'elsewhere'}") == 0
    assert len(list(tmp_path.glob("elsewhere/tables/leaderboard-*.md"))) == 2
