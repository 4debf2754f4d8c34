from selenium.webdriver.common.by import By

import cfbench
from tests.api.shops import CUT, fitted, sales

STORES = ("<script>alert(1)</script>", "$x^{$", "=1+1")


def test_a_colleague_sees_the_answer_its_interval_the_verdict_and_the_figures(browser, tmp_path):
    run = fitted(cfbench.VAR(), sales(STORES), checks=True)
    several = cfbench.whatif(
        run, {"<b>cut</b>": CUT, "rise": [CUT[0] | {"value": 1.1}]}, by="store", times="price"
    )
    folder, answer = several.save(tmp_path / "answers"), several.answers["VAR", "<b>cut</b>"]

    def shown(page, figures):
        browser.get(page.as_uri())
        images = browser.find_elements(By.TAG_NAME, "img")
        assert len(images) == figures and all(image.get_property("naturalWidth") > 300 for image in images)
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.get_log("browser") == [] and not browser.find_elements(By.TAG_NAME, "script")
        browser.set_window_size(500, 900)
        assert browser.execute_script(
            "const e = document.documentElement; return e.scrollWidth <= e.clientWidth"
        )
        return browser.find_element(By.ID, "finding").text, browser.find_element(By.TAG_NAME, "body").text

    finding, body = shown(folder / "1-VAR-b_cut_b/report.html", 3)
    relative, low, high = answer.summary.set_index("metric").loc["effect_relative", ["value", "low", "high"]]
    assert f"{relative:+.1%} (95% interval {low:+.1%} to {high:+.1%})" in finding
    assert "can be used for what-if questions about price" in finding and all(name in body for name in STORES)
    finding, body = shown(folder / "report.html", 2)
    assert "under <b>cut</b>" in finding and "agrees" in body
