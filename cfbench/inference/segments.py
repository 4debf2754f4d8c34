"""Segments of time laid side by side in the batch, so that a recursion over a long series takes few steps."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import pad


class Segments(NamedTuple):
    steps: int
    number: int

    @classmethod
    def of(cls, steps: int, longest: int | None) -> Segments:
        """Of equal length. With None, all steps are one segment."""
        return cls(steps, -(-steps // (longest or steps)))

    def fold(self, rows: Tensor, filler: float = 0.0) -> Tensor:
        """[time, ..., batch] -> [step, ..., segment × batch]. The `filler` completes the last segment."""
        if missing := -self.steps % self.number:
            rows = pad(rows, (0, 0) * (rows.dim() - 1) + (0, missing), value=filler)
        return rows.unflatten(0, (self.number, -1)).movedim(0, -2).flatten(-2).contiguous()

    def unfold(self, folded: Tensor) -> Tensor:
        return folded.unflatten(-1, (self.number, -1)).movedim(-2, 0).flatten(0, 1)[: self.steps]

    def share(self, parameters: Tensor) -> Tensor:
        """[..., batch] -> [..., segment × batch]"""
        return parameters.tile(self.number)

    def total(self, parts: Tensor) -> Tensor:
        """[..., segment × batch] -> [..., batch]"""
        return parts.unflatten(-1, (self.number, -1)).sum(-2)
