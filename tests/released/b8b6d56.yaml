# Every command and Python example in the manual of commit b8b6d56. A release's examples are never edited.
README.md:
  commands:
  - cfbench train model=wavenet dataset=m4_hourly
  - cfbench train model=anchored dataset=file dataset.path=datasets/example_sales.csv dataset.horizon=14 'dataset.known=[price,promo]' 'intervention=[price_cut]'
  python:
  - |
    import numpy as np, pandas as pd, cfbench

    def recent_mean(steps):  # histories [series, time] -> samples [series, samples, horizon]
        return lambda history, horizon: np.tile(history[:, -steps:].mean(1)[:, None, None], (1, 1, horizon))

    data = pd.read_csv("datasets/example_sales.csv")
    audit = cfbench.audit([recent_mean(7), recent_mean(14)], data, horizon=14, trained_until="cutoff")
    print(audit)
docs/anchored.md:
  commands:
  - cfbench train model=anchored dataset=nonlinear dataset.law=momentum
docs/audit.md:
  commands:
  - cfbench train model=deepar dataset=m4_hourly
docs/bounds.md:
  commands:
  - 'cfbench bounds # the paper''s simulation study: tables and figures'
  - 'cfbench train model=var dataset=m4_hourly # every audit of a VAR reports the bounds'
  - cfbench bounds orders=5 fitted_order=2 appendix=none formats=[pdf]
  - cfbench bounds orders=[1,2] dimension=3 n=200 intervene=all appendix=none
  python:
  - |
    import cfbench

    risk = cfbench.theory.risks(true=[0.5, 0.3], fitted=[0.4, 0.5])
    risk.statistical, risk.causal  # 1.048, 1.112
    risk.sharp_bound, risk.paper_bound  # |G − S| is at most 0.120, and at most 0.529
docs/covariates.md:
  commands:
  - cfbench train dataset=demand 'intervention=[price_cut]'
  - cfbench train dataset=file dataset.path=datasets/example_sales.csv dataset.horizon=14 'dataset.known=[price,promo]' 'intervention=[price_cut]' 'intervention.price_cut.size=[0.8,0.9,1.1]'
docs/data.md:
  commands:
  - cfbench train dataset=file dataset.path=sales.csv dataset.horizon=14
  python:
  - |
    from cfbench.data.readers import Layout, read_panel

    panel, notes = read_panel("datasets/example_sales.csv", Layout(known=["price", "promo"]))
    print(*notes, sep="\n")
    # Columns: time 'date'; id 'store' + 'product', value 'units'; known 'price', 'promo'.
    # 6 series from 2024-01-01 to 2024-06-30, frequency D, season 7.
docs/discovery.md:
  commands:
  - cfbench discover dataset.path=macro.csv 'columns=[gdp,rate,jobs]' start=1965 'transform={gdp:log_difference}' out=found
  - cfbench whatif run=found scenario=raise_rate.csv
  - cfbench train experiment=inflation
  - cfbench train experiment=discovery
  python:
  - |
    import cfbench

    found = cfbench.discover(cfbench.LinearVAR(series=3, length=300).load(0).panel.to_frame())
    print(found)
    found.plot("graph")  # or paths, volatility, responses
    print(found.nowcast({"s0": 1.0, "s1": 0.5}))  # the remaining variable, in the same period
docs/own-network.md:
  python:
  - |
    from torch import nn
    import cfbench

    class GRU(cfbench.StepNetwork):
        def __init__(self, sizes, hidden=32):
            super().__init__()
            self.gru = nn.GRU(sizes.width, hidden, batch_first=True)
            self.output = nn.Linear(hidden, sizes.outputs)

        def forward(self, inputs):  # [batch, time, width] to [batch, time, outputs]
            return self.output(self.gru(inputs)[0])

    model = cfbench.Neural(GRU)
    print(cfbench.check_model(model))
    print(cfbench.audit(model, cfbench.LinearAR(series=20), samples=20))
docs/paper.md:
  commands:
  - cfbench train experiment=paper out=paper
  - cfbench train experiment=paper dataset=m4_hourly model=deepar,wavenet,transformer out=paper
  - cfbench train experiment=paper dataset=file dataset.path=traffic_20_series.csv.gz dataset.horizon=24 dataset.windows=7
docs/reports.md:
  commands:
  - cfbench report runs=DIR
docs/sweeps.md:
  commands:
  - python train.py -m model=deepar,wavenet,transformer seed=0,1,2 dataset=m4_hourly out=m4
  - cfbench train --config-dir conf experiment=compare seed=0 out=compare
  - python evaluate.py run=m4/deepar-m4_hourly-seed0-5b1c0e77a2f3 'intervention=[within_ts,dose]' samples=500
  - python train.py -m seed=0,1,2 logger=wandb logger.project=audits
docs/tutorial.md:
  commands:
  - cfbench train -m model=var,anchored,deepar dataset=file dataset.path=orange_juice.csv.gz dataset.horizon=8 'dataset.known=[price,deal,feature]' 'intervention=[price_cut]' out=juice
  python:
  - |
    import cfbench

    cut = cfbench.Change("scale", 0.9, column="price", ahead="all", expected_sign=-1)
    audit = cfbench.audit(
        cfbench.Anchored(),
        "orange_juice.csv.gz",
        horizon=8,
        known=["price", "deal", "feature"],
        interventions={"cut": cut},
    )
    print(audit)
  - |
    scenario = [{"unique_id": "2/1", "column": "price", "op": "multiply", "value": 0.9}]
    answer = cfbench.whatif(audit, scenario, expected_sign=-1, doses=[-1, 2])
    print(answer)
    answer.plot().savefig("cut.png")
docs/validity.md:
  commands:
  - cfbench train experiment=validity
docs/whatif.md:
  commands:
  - cfbench train model=var dataset=demand replicas=10 out=run
  - cfbench whatif run=run scenario=cut.csv out=answer
  python:
  - |
    import cfbench

    run = cfbench.audit(cfbench.VAR(), cfbench.Demand(series=20), replicas=10)  # or a folder's path
    answer = cfbench.whatif(run, [{"column": "price", "op": "multiply", "value": 0.9}], expected_sign=-1)
    print(answer)  # the printed tables and notes
    answer.table  # the rows of whatif.csv
    answer.plot()
    answer.save("answer")
    cfbench.load("answer").totals
  - |
    import cfbench

    folder = cfbench.audit(cfbench.VAR(), cfbench.Demand(series=5)).save("run")
    run = cfbench.load(folder)
    run.table, run.forecasts, run.config, run.dataset, run.replicas
docs/your-model.md:
  commands:
  - cfbench train model=var dataset=ar 'intervention=[shift]' 'intervention.shift.size=[-2,2]' intervention.shift.lags=all
  python:
  - |
    import numpy as np
    import cfbench

    def recent_mean(steps):  # your model: histories [series, time] -> samples [series, samples, horizon]
        return lambda history, horizon: np.tile(history[:, -steps:].mean(1)[:, None, None], (1, 1, horizon))

    data = cfbench.LinearAR().load(seed=0).panel.to_frame()  # your DataFrame: unique_id, ds, y
    audit = cfbench.audit([recent_mean(2), recent_mean(8)], data, horizon=8, trained_until="cutoff")
    print(audit)  # the table, and what it shows in plain words
  - |
    import numpy as np
    import cfbench

    def fit(data, seed):  # a log-log regression on a random half of the rows
        rows = data.sample(frac=0.5, random_state=seed)
        logs = np.log(rows[["y", "price"]].clip(lower=0.01))
        means = logs.groupby(rows["unique_id"]).mean()
        centred = logs - means.loc[rows["unique_id"]].to_numpy()
        slope = np.polyfit(centred["price"], centred["y"], 1)[0]

        def forecast(history_df, future_df):
            own = means.loc[future_df["unique_id"]].to_numpy()
            return np.exp(own[:, 0] + slope * (np.log(future_df["price"]) - own[:, 1]))

        return forecast

    cut = cfbench.Change("scale", 0.9, column="price", ahead="all", expected_sign=-1)
    print(cfbench.audit(fit, "demand", interventions={"price_cut": cut}))
  - |
    from gluonts.torch import DeepAREstimator
    import cfbench

    estimator = DeepAREstimator(freq="D", prediction_length=8)
    steps = cfbench.Training(max_steps=5)  # leave this out for the estimator's own schedule
    print(cfbench.audit(estimator, cfbench.LinearAR(series=5, length=100), training=steps))
  - |
    import cfbench

    dose = cfbench.Change("shift", [-2, -1, 1, 2], lags=[1, 3], deviations=True)
    audit = cfbench.audit(cfbench.VAR(), cfbench.NonlinearAR("clipped"), interventions={"shift": dose})
    audit.plot("dose_response").savefig("dose.png")
datasets/example_sales.md:
  commands:
  - cfbench train dataset=file dataset.path=datasets/example_sales.csv dataset.horizon=14 dataset.known=[price,promo]
