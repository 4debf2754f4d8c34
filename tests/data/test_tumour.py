import math

import pytest
import torch
from scipy import stats

import cfbench
from cfbench.data.simulators import tumour
from cfbench.data.simulators.tumour import Patients, treated
from cfbench.evaluation.interventions.random_plans import OneDose
from cfbench.randomness import stream

PATIENT = Patients(*(torch.tensor([value], dtype=torch.float64) for value in (0.01, 0.1, 0.028, 100.0, 1)))


def test_the_patients_have_the_published_constants():
    assert pytest.approx((1150.35, 14137.17), abs=0.01) == (tumour.LETHAL_VOLUME, tumour.CARRYING_CAPACITY)
    found = Patients.draw(200_000, stream("patients"))
    covariance = [[0.168**2, 0.87 * 0.168 * 7.23e-3], [0.87 * 0.168 * 7.23e-3, 7.23e-3**2]]
    draws = stats.multivariate_normal([0.0398, 7e-5], covariance).rvs(200_000, random_state=0)
    alpha, rho = draws[(draws > 0).all(1)].mean(0)
    assert found.growth.mean() == pytest.approx(rho, rel=0.01)
    by_type = [
        [float(part[found.kind == k].mean()) for k in range(3)]
        for part in (found.radio_kill, found.chemo_kill)
    ]
    assert by_type[0] == pytest.approx([alpha + 0.00398, alpha, alpha], abs=0.002)
    assert by_type[1] == pytest.approx([0.028, 0.028, 0.0308], rel=0.001)

    # Stages I, II, IIIA, IIIB and IV.
    cases, means = [1432, 128, 1306, 7248, 12840], [1.72, 1.96, 1.91, 2.76, 3.86]
    laws = [
        stats.truncnorm((math.log(0.3) - mean) / std, (math.log(most) - mean) / std, mean, std)
        for mean, std, most in zip(means, [4.70, 1.63, 9.40, 6.87, 8.82], [5, 13, 13, 13, 13], strict=True)
    ]
    logs = (6 / math.pi * found.first_volume).log() / 3
    assert (
        stats.kstest(
            logs, lambda x: sum(n * law.cdf(x) for n, law in zip(cases, laws, strict=True)) / sum(cases)
        ).pvalue
        > 0.01
    )


def test_an_untreated_noiseless_path_equals_its_recursion():
    volumes, treatments = treated(PATIENT, 0, torch.zeros(3, 1).double(), torch.ones(3, 2, 1).double())
    # 100 × (1 + 0.01 × ln(14137.17 ÷ 100)) = 104.9514, and 104.9514 × (1 + 0.01 × ln 134.702) = 110.0972
    assert not treatments.any() and volumes[:, 0].tolist() == pytest.approx(
        [100, 104.9514, 110.0972], abs=1e-4
    )


def test_radiotherapy_acts_once_and_the_drug_halves_each_day():
    uniforms = torch.ones(4, 2, 1).double()
    uniforms[2] = 0
    volumes = treated(PATIENT._replace(growth=0 * PATIENT.growth), 0, torch.zeros(4, 1).double(), uniforms)[0]
    # 1 − 0.028 × 5 − (0.1 × 2 + 0.01 × 4) = 0.62, and then 1 − 0.028 × 2.5 = 0.93
    assert volumes[:, 0].tolist() == pytest.approx([100, 100, 62, 62 * 0.93])


def test_treatment_follows_the_tumours_size_more_closely_as_confounding_grows():
    def correlation(confounding):
        panel = cfbench.Tumour(series=500, confounding=confounding).load(0).panel
        seen, diameters = panel.observed[:, :-2], panel.values[:, :-2] ** (1 / 3)
        return stats.pearsonr(diameters[seen], panel.covariates["radio"].values[:, 2:][seen]).statistic

    found = list(map(correlation, (0, 1, 2, 4, 8)))
    assert abs(found[0]) < 0.02 and found == sorted(found) and found[-1] > 0.3


def test_the_oracle_repeats_the_data_and_follows_a_new_plan():
    dataset = cfbench.Tumour(series=50, windows=2).load(0)
    query, oracle = dataset.query(1), dataset.oracle
    torch.testing.assert_close(oracle.truth(query, []).outcome, dataset.held_out(1).values)
    edits = OneDose(["chemo", "radio"]).edits(query, 0, 1)
    truth, plan = oracle.truth(query, edits), query.edited(edits)
    chemo, volume = plan.timeline("chemo")[0].nan_to_num(0.0).tolist(), float(query.history.values[0, -1])
    rho, alpha, beta_c = (float(part[0]) for part in oracle.patients[:3])
    for step, radio in enumerate(plan.future["radio"][0].tolist()):
        drug = sum(5 * given / 2**age for age, given in enumerate(reversed(chemo[: 56 + step])))
        volume *= 1 + rho * math.log(14137.17 / volume) - beta_c * drug - 2.4 * alpha * radio
        assert truth.mean[0, step] == pytest.approx(volume, rel=1e-3)
    scores = (truth.outcome - truth.mean) / truth.variance.sqrt()
    assert scores[truth.variance > 0].std() == pytest.approx(1, abs=0.25)
