"""The check's verdicts in a user's words: whether the model can be used, why, and how far that holds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfbench.evaluation.checks.verdicts import AGREES, ALL, DECIDING_STEPS, FLAGS, PRECEDENCE, UNDECIDED
from cfbench.report.summary import with_and

COLUMNS_TOLD = 4
SAYS = {
    "wrong_sign": "it has the wrong sign",
    "understates": "it understates the effect",
    "overstates": "it overstates the effect",
    AGREES: "it agrees",
    UNDECIDED: "the data cannot tell whether that is right",
}
CAUSES = {
    "constant": "{name} never changes within a series",
    "few_dates": "there are too few dates for this horizon",
    "few_moves": "{name} moved by surprise only a few times",
    "no_surprise": "{name} never moves by surprise, as the past and the calendar foretell it",
    "weak_instrument": "{name} moves {lever} too little",
    "no_recent_surprise": "{name} did not move by surprise on the dates that the model was asked about",
    "model_failed": "the model failed on the check's questions",
}


@dataclass(frozen=True)
class Judgement:
    """One column's check from one source."""

    steps: pd.DataFrame  # its rows of checks.csv, by step
    facts: Any  # its row of check_details.csv

    @property
    def verdict(self) -> str:
        return min(self.steps.loc[DECIDING_STEPS, "verdict"], key=PRECEDENCE.index)

    @property
    def is_lever(self) -> bool:
        return pd.notna(self.facts.covariate)

    @property
    def name(self) -> str:
        return self.facts.column if self.is_lever else f"the last value of {self.facts.target}"


def judgements(checks: pd.DataFrame, details: pd.DataFrame) -> list[Judgement]:
    """For each column the experiment's, unless only the surprises decide. Levers and faults come first."""
    rows = dict(iter(checks.set_index("step").groupby(["column", "source"])))
    found = [Judgement(rows[facts.column, facts.source], facts) for facts in details.itertuples()]
    # Surprises may be confounded, so they overrule only an experiment that could not be measured.
    found.sort(key=lambda one: (pd.isna(one.facts.cause), one.facts.source == "experiment"))
    best = {judgement.facts.column: judgement for judgement in found}
    in_order = map(best.__getitem__, details["column"].unique())
    return sorted(in_order, key=lambda one: (not one.is_lever, PRECEDENCE.index(one.verdict)))


def paragraphs(checks: pd.DataFrame, details: pd.DataFrame) -> list[str]:
    """The answer with the first column's reasons, how far those hold, and then the other columns'."""
    found = judgements(checks, details)
    if not found:
        return []
    told = [_reasons(judgement) for judgement in found[:COLUMNS_TOLD]]
    told[0] = f"{_answer([one for one in found if one.is_lever] or found)} {told[0]}"
    told += [f"checks.csv has {len(found) - COLUMNS_TOLD} more."] * (len(found) > COLUMNS_TOLD)
    failed = details[(details["source"] == "experiment") & details["cause"].notna()]
    told += [
        f"The experiment decides nothing: {_cause(facts)}."
        for facts in failed.itertuples()
        if not any(one.facts.Index == facts.Index for one in found)
    ]
    return [told[0], *filter(None, [_remedy(found), _limits(found[0])]), *told[1:]]


def _answer(found: list[Judgement]) -> str:
    def named(*verdicts: str) -> str:
        return _listed([one.name for one in found if one.verdict in verdicts])

    wrong, right, open_ = named(*FLAGS), named(AGREES), named(UNDECIDED)
    sentences = [f"Do not use this model for what-if questions about {wrong}."] * bool(wrong)
    if right:
        subject = "It" if wrong else "As far as your data shows, this model"
        sentences.append(f"{subject} can be used for what-if questions about {right}.")
    if open_:
        about = "it is right" if sentences else "this model can be used for what-if questions"
        sentences.append(f"Your data cannot tell whether {about} about {open_}.")
    return " ".join(sentences)


def _remedy(found: list[Judgement]) -> str:
    remedies = [one.facts.remedy for one in found if one.verdict in FLAGS and pd.notna(one.facts.remedy)]
    levers = dict.fromkeys(lever for remedy in remedies for lever in remedy.split(","))
    return (
        f"To give this model the measured effect, train it again with correct=[{','.join(levers)}]."
        * bool(levers)
    )


def _listed(names: list[str]) -> str:
    return with_and(names if len(names) <= COLUMNS_TOLD else [*names[:3], f"{len(names) - 3} more"])


def _reasons(judgement: Judgement) -> str:
    facts, steps = judgement.facts, judgement.steps
    if pd.notna(facts.cause):
        return f"There is no verdict on {judgement.name}: {_cause(facts)}.{_advice(judgement)}"
    # An effect that builds up is told where it is largest.
    single = steps.drop(ALL)
    clear = single["measured"].abs().where(single["measured_low"] * single["measured_high"] > 0, 0.0)
    builds_up = clear.max() > 2 * abs(single["measured"].iloc[0])
    text = _delayed(judgement, str(clear.idxmax())) if builds_up else _immediate(judgement)
    return text + _advice(judgement) * (judgement.verdict == UNDECIDED)


def _immediate(judgement: Judgement) -> str:
    text, (first, total) = _comparison(judgement, "1"), judgement.steps.loc[DECIDING_STEPS, "verdict"]
    if first == AGREES and total in FLAGS:
        return f"{text}, which is right at first. But summed {_over_all_steps(judgement)}"
    return f"{text}: {SAYS[first]}." + ("" if total == first else f" Summed {_over_all_steps(judgement)}")


def _delayed(judgement: Judgement, step: str) -> str:
    text = f"{_comparison(judgement, step)}. Summed {_over_all_steps(judgement)}"
    if judgement.verdict == judgement.steps.loc[ALL, "verdict"]:
        return text
    return f"{text} At the first step {SAYS[judgement.verdict]}."


def _over_all_steps(judgement: Judgement) -> str:
    total, span = judgement.steps.loc[ALL], f"over {len(judgement.steps) - 1} steps"
    if not (math.isfinite(total["high"]) or total["low"] > 0):
        return f"{span}, the data shows no clear effect to compare with."
    times = f"{_short(total['ratio'])} times the data's{_between(total['low'], total['high'])}"
    return f"{span}, its response is {times}: {SAYS[total['verdict']]}."


def _comparison(judgement: Judgement, step: str) -> str:
    facts, row = judgement.facts, judgement.steps.loc[step]
    values = row[["measured", "measured_low", "measured_high", "modelled"]].to_numpy(float)
    where = "experiment" if facts.source == "experiment" else "data"
    if not judgement.is_lever:
        share, low, high, carried = (_short(100 * value) for value in values)
        later = "the next step" if step == "1" else f"step {step}"
        return (
            f"Of a surprise in {judgement.name}, {share}% ({low} to {high}) carries over to {later} in "
            f"your data. This model carries {carried}%"
        )
    if step != "1" and facts.source == "experiment":  # by then the lever has also reacted to the target
        amount = _round(facts.surprise_high)
        change, dose = f"A rise of {amount:g} in {facts.instrument}", amount / facts.instrument_move
    else:
        change, dose = _change(facts)
        dose /= facts.lever_move
    effects, unit = _in_target_units(facts, dose * values)
    sign = -1 if effects[0] < 0 else 1
    measured, *ends, modelled = (sign * effect for effect in effects)
    amounts = f"{_short(measured)}{unit}{_between(*sorted(ends))}"
    effect = f"adds {amounts} to" if sign > 0 else f"takes {amounts} off"
    later = "" if step == "1" else f" at step {step}"
    return (
        f"{change} {effect} {facts.target}{later} in your {where}. This model says {_short(modelled)}{unit}"
    )


def _change(facts: Any) -> tuple[str, float]:
    """A change that a user would ask about, in words and on the check's scale."""
    if facts.scale == "indicator":
        return f"Switching on {facts.column}", 1.0
    if facts.scale == "log":
        return f"A 10% cut in {facts.column}", math.log(0.9)
    amount = _round(max(facts.surprise_high, -facts.surprise_low) * abs(facts.lever_move) * facts.size)
    return f"A rise of {amount:g} in {facts.column}", amount / facts.size


def _in_target_units(facts: Any, effects: Any) -> tuple[list[float], str]:
    if facts.target_scale == "plain":
        return [effect * facts.target_size for effect in effects], ""
    return [100 * (math.expm1(min(e, 50)) if facts.target_scale == "log" else e) for e in effects], "%"


def _cause(facts: Any) -> str:
    own = facts.column if pd.notna(facts.covariate) else facts.target
    return CAUSES[facts.cause].format(
        name=facts.instrument if facts.source == "experiment" else own, lever=own
    )


def _advice(judgement: Judgement) -> str:
    facts = judgement.facts
    if not judgement.is_lever or facts.cause == "model_failed":
        return ""
    if facts.scale == "indicator":
        action = f"switch {facts.column} on or off"
    else:
        relative = facts.scale == "log"
        amount = (
            f"{facts.experiment_change:.0%}"
            if relative
            else f"{_round(facts.experiment_change * facts.size):g}"
        )
        action = f"move {facts.column} up or down by {amount}"
    return (
        f" To decide it, {action} at random at every step, in {facts.experiment_series:,.0f} series for "
        f"{facts.experiment_steps:,.0f} steps, and name those draws as the instrument."
    )


def _limits(judgement: Judgement) -> str:
    facts = judgement.facts
    if pd.notna(facts.cause):
        return ""
    if not judgement.is_lever:
        return f"That is a causal effect only if no hidden, lasting cause drives {facts.target}."
    alone = f"This is for one series' {facts.column} changed alone"
    if facts.source == "experiment":
        return (
            f"{alone}, and rests on {facts.instrument} being random and acting only through {facts.column}."
        )
    text = (
        f"{alone}. It rests on the {_short(100 * facts.surprise_share)}% of its variance that was a surprise"
    )
    if facts.scale != "indicator":
        ends = (facts.surprise_low, facts.surprise_high)
        shown = [
            f"{math.expm1(end):+.0%}" if facts.scale == "log" else f"{end * facts.size:+.2g}" for end in ends
        ]
        text += f", mostly from {shown[0]} to {shown[1]}"
    text += (
        ". It is no proof: it holds only if nothing unrecorded drives both "
        f"{facts.column} and {facts.target}. "
        f"A hidden cause that explains {_short(100 * facts.hidden_strength)}% of what is left of both could "
        "account for the whole effect; only an experiment rules that out."
    )
    if pd.notna(facts.without_common):
        factor = facts.without_common / judgement.steps["measured"].iloc[0]
        text += (
            " Something common to all series moves with it: comparing only series on the same date gives "
            f"{_short(factor)} times this effect, and the verdict allows for both."
        )
    return text


def _round(value: float) -> float:
    return float(f"{value:.1g}")


def _short(value: float) -> str:
    return f"{value:,.0f}" if 10 <= abs(value) < 1e9 else f"{value + 0.0:.2g}" if abs(value) > 1e-9 else "0"


def _between(low: float, high: float) -> str:
    return f" ({_short(low)} to {_short(high)})" if math.isfinite(high) else f" (at least {_short(low)})"
