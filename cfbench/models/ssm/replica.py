"""A fitted state-space model, and the posterior draws that are its replicas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cfbench import pool
from cfbench.data.edits import Query
from cfbench.data.panel import Panel
from cfbench.inference.placement import HOST, moved
from cfbench.models.interface import Replica, State
from cfbench.models.jackknife import GROUPS, Deletion, deletions
from cfbench.models.ssm.block import Block, Origin
from cfbench.models.ssm.parameters import present_width
from cfbench.models.transformed import Prediction, TransformedReplica
from cfbench.preprocessing.deterministic import SeasonAndTrend
from cfbench.preprocessing.levers import Levers
from cfbench.preprocessing.target import Encoded, TargetTransform
from cfbench.randomness import Uniforms, stream

DRIFTING_LEVERS = 3  # the first known features, whose effect may drift; all have a constant one


def variables_of(
    query: Query, rows: Tensor, levers: Levers, effects: Tensor, levers_read: int
) -> tuple[Tensor, Tensor]:
    """[time + horizon, variables], and the same-step `effects` [series, time + horizon] that were taken out.

    The variables are the series `rows`, and then each one's first known features and those with lags.
    """
    query = query.select(rows)
    now, lagged_covariates, _ = levers.apply(query, rows)
    explained, features = (
        (now @ effects[rows, :, None])[..., 0],
        torch.cat([now[..., :levers_read], lagged_covariates], 2),
    )
    return torch.cat([(query.timeline() - explained).T, features.transpose(0, 1).flatten(1)], 1), explained


class FittedSystem:
    """What all replicas share. The blocks stay on the host, and go to the `device` one at a time."""

    def __init__(self, state: State, device: torch.device = HOST) -> None:
        self.device = device
        self.state, self.levers = state, Levers.restore(state["levers"])
        self.blocks = [Block.restore(block) for block in state["blocks"]]
        self.deterministic = state["deterministic"] and SeasonAndTrend(*state["deterministic"])
        self._origins: list[list[tuple[Tensor, Origin]]] = [[] for _ in self.blocks]

    @classmethod
    def of(
        cls,
        blocks: Sequence[Block],
        transform: TargetTransform,
        levers: Levers,
        effects: Tensor,
        notes: Sequence[str],
        device: torch.device = HOST,
        deterministic: SeasonAndTrend | None = None,
    ) -> FittedSystem:
        parts = {
            "blocks": [block.state() for block in blocks],
            "transform": transform.state(),
            "levers": levers.state(),
            "deterministic": deterministic and list(deterministic),
        }
        return cls(
            parts | {"effects": effects, "levers_read": DRIFTING_LEVERS, "notes": tuple(notes)}, device
        )

    def replicas(self, count: int, seed: int) -> list[Replica]:
        """A lone replica is the posterior mean."""
        return [SSMReplica(self, None if count == 1 else (seed, replica)) for replica in range(count)]

    def variables(self, query: Query, block: Block, refit: Refit | None = None) -> tuple[Tensor, Tensor]:
        levers, effects = (refit.levers, refit.effects) if refit else (self.levers, self.state["effects"])
        variables, explained = variables_of(query, block.rows, levers, effects, self.state["levers_read"])
        if self.deterministic:
            expected = self.deterministic.at(query.history.ticks(query.horizon)[0])[:, block.rows]
            variables[:, : len(block.rows)] -= expected
            explained = explained + expected.T
        return moved((variables, explained), self.device)

    def origin(self, block: int, history: Tensor, season: int) -> Origin:
        """Filtering a history is the same for all replicas, so the last few are remembered."""
        key = history.nan_to_num(torch.inf)
        for known, origin in self._origins[block]:
            if known.equal(key):
                return origin
        origin = moved(self.blocks[block], self.device).origin(history, season)
        self._origins[block] = [(key, origin), *self._origins[block][:3]]
        return origin


class Refit(NamedTuple):
    """The constant parts of a system, without one group of dates."""

    deletion: Deletion
    levers: Levers
    effects: Tensor  # [series, known features]
    blocks: list[Block]


class SSMReplica(TransformedReplica):
    """One posterior draw of where the coefficients stand at the end of the history."""

    refits = GROUPS
    takes_forced_values = True

    def __init__(
        self, system: FittedSystem, draw: tuple[int, int] | None, refit: Refit | None = None
    ) -> None:
        super().__init__(TargetTransform.restore(system.state["transform"]), system.state["notes"])
        self.system, self.draw, self.refit = system, draw, refit

    def predict(self, encoded: Encoded, uniforms: Uniforms) -> Prediction:
        query, blocks, device = encoded.query, self.system.blocks, self.system.device
        start, season = query.history.length, query.history.clock.season

        def predict_block(at: int) -> Prediction:
            block = blocks[at]
            variables, explained = self.system.variables(query, block)
            origin = self.system.origin(at, variables[:start], season)
            present = torch.zeros(present_width(block.parameters), len(block.rows))
            if self.refit is not None:
                block, slots = self.refit.blocks[at], len(block.parameters.terms)
                variables, explained = self.system.variables(query, block, self.refit)
                origin = moved(block, device).origin(variables[:start], season, origin.filtered_state)
                # Where a coefficient has drifted to is unknown however many dates there are.
                present[slots:] = self.refit.deletion.normals(*present[slots:].shape)
            elif self.draw is not None:
                present.normal_(generator=stream(*self.draw, "posterior draw", at))
            own = uniforms.select(block.rows.numpy())
            paths = moved(block, device).paths(origin, variables[start:], present.to(device), own)
            return Prediction.sampled(
                (paths + explained[:, start:, None]).cpu(), encoded.log_scale[block.rows]
            )

        order = torch.cat([block.rows for block in blocks]).argsort()
        return Prediction(
            *(part[order] for part in Prediction.joined(pool.run(predict_block, range(len(blocks)))))
        )

    def jackknife(self, train: Panel) -> list[Replica]:
        """The covariates' effects and the coefficients' means, given the graph.

        A weak memory that the fit dropped is still uncertain, so every series gets its first lag.
        """
        widened = [block.with_first_lag().state() for block in self.system.blocks]
        train, device = self.transform.training(train), self.system.device
        system = FittedSystem(self.system.state | {"blocks": widened}, device)

        def without(deletion: Deletion) -> Replica:
            refit = Refit(deletion, *deletion.levers(system.levers, train, self.transform, device), [])
            weights = deletion.weights.to(device)
            for block in system.blocks:
                variables, _ = system.variables(Query(train, 0), block, refit)
                means = moved(block, device).least_squares(variables, weights, train.clock.season).cpu()
                refit.blocks.append(block._replace(parameters=block.parameters._replace(mean=means)))
            return SSMReplica(system, None, refit)

        return pool.run(without, deletions(train))

    def state(self) -> State:
        return {"system": self.system.state, "draw": self.draw}
