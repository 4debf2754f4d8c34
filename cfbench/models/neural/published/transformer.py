"""The Transformer (Vaswani et al., 2017) as GluonTS's MXNet `TransformerEstimator` builds it.

One encoder layer reads the context, and one decoder layer the horizon. There is no positional encoding: the
calendar and the age tell the steps apart.
"""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor, nn

from cfbench.data import masked
from cfbench.models.neural.dropout import Dropout
from cfbench.models.neural.network import Sizes, Step, StepNetwork
from cfbench.models.neural.published.forecaster import PublishedModel
from cfbench.models.neural.published.lagged import LEAST_SCALE, LaggedModel, LaggedNetwork
from cfbench.models.neural.published.windows import PublishedSpec, ScaledWindows
from cfbench.models.neural.transformer import require_heads

EMBEDDING = 20
FEED_FORWARD_FACTOR = 4
NORM_EPSILON = 1e-6


class Residual(nn.Module):
    """LayerNorm(x + dropout(a sublayer's output))"""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(width, NORM_EPSILON)

    def forward(self, inputs: Tensor, output: Tensor) -> Tensor:
        return self.norm(inputs + self.dropout(output))


class Attention(nn.Module):
    """softmax(Q Kᵀ / √d) V in each head, with dropout on the weights."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout, self.mix = heads, Dropout(dropout), nn.Linear(width, width)

    def split(self, features: Tensor) -> Tensor:
        """[batch, time, width] to [batch, heads, time, head width]."""
        return features.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool = False) -> Tensor:
        queries, keys, values = map(self.split, (queries, keys, values))
        scores = queries * queries.shape[-1] ** -0.5 @ keys.mT
        if causal:
            scores = scores + torch.full(scores.shape[-2:], -torch.inf, device=scores.device).triu(1)
        return self.mix((self.dropout(scores.softmax(-1)) @ values).transpose(1, 2).flatten(2))

    def of_own_past(self, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """For one query [paths, width] each, over [time, width, paths].

        Products over a head's few channels are slow as matrices, so paths come last, and it is elementwise.
        """
        query, keys, values = (
            one.unflatten(-2, (self.heads, -1)) for one in (query.T.contiguous(), keys, values)
        )
        weights = (keys * (query * query.shape[1] ** -0.5)).sum(2, keepdim=True).softmax(0)
        return self.mix((weights * values).sum(0).flatten(0, 1).T)


class Layer(nn.Module):
    """Self-attention, then in the decoder attention to the encoder's outputs, then a feed-forward network."""

    def __init__(self, features: int, width: int, heads: int, dropout: float, is_decoder: bool) -> None:
        super().__init__()
        self.input, self.to_own = nn.Linear(features, width), nn.Linear(width, 3 * width)
        self.before = nn.Sequential(Dropout(dropout), nn.LayerNorm(width, NORM_EPSILON))
        self.own, self.after_own = Attention(width, heads, dropout), Residual(width, dropout)
        if is_decoder:
            self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
            self.cross, self.after_cross = Attention(width, heads, dropout), Residual(width, dropout)
        inner = FEED_FORWARD_FACTOR * width
        self.feed_forward = nn.Sequential(
            nn.Linear(width, inner), nn.Softplus(), Dropout(dropout), nn.Linear(inner, width)
        )
        self.after_feed_forward = Residual(width, dropout)

    def project(self, features: Tensor) -> tuple[Tensor, ...]:
        """The layer's inputs, and their queries, keys and values; each [..., width]."""
        inputs = self.input(features)
        return inputs, *self.to_own(self.before(inputs)).chunk(3, -1)

    def finish(self, inputs: Tensor, attended: Tensor, memory: tuple[Tensor, Tensor] | None) -> Tensor:
        hidden = self.after_own(inputs, attended)
        if memory is not None:
            hidden = self.after_cross(hidden, self.cross(self.query(hidden), *memory))
        return self.after_feed_forward(hidden, self.feed_forward(hidden))

    def forward(self, features: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        inputs, *projected = self.project(features)
        return self.finish(inputs, self.own(*projected, causal=memory is not None), memory)


class EncoderDecoder(StepNetwork):
    def __init__(self, sizes: Sizes, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.encoding, self.decoding = (
            Layer(sizes.width, width, heads, dropout, kind) for kind in (False, True)
        )
        self.output, self.horizon = nn.Linear(width, sizes.outputs), sizes.horizon
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def _memory(self, context: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encoding(context)
        return self.decoding.key(encoded), self.decoding.value(encoded)

    def last(self, inputs: Tensor, steps: int) -> Tensor:
        return self.output(self.decoding(inputs[:, -steps:], self._memory(inputs[:, :-steps])))

    def decoder(self, context: Tensor, samples: int) -> Step:
        """A series' paths share the encoder's outputs, and attend to them as the steps of one sequence."""
        memory, layer, taken = self._memory(context), self.decoding, 0
        cache = context.new_empty(2, self.horizon, self.output.in_features, len(context) * samples)

        def step(features: Tensor) -> Tensor:
            nonlocal cache, taken
            if taken == cache.shape[1]:
                cache = torch.cat([cache, cache], 1)
            inputs, *projected = layer.project(features)
            query, key, value = (one.flatten(0, 1) for one in projected)
            cache[0, taken], cache[1, taken], taken = key.T, value.T, taken + 1
            attended = layer.own.of_own_past(query, *cache[:, :taken]).view_as(inputs)
            return self.output(layer.finish(inputs, attended, memory))

        return step


class PublishedTransformerModel(LaggedModel):
    def scale(self, mean_size: Tensor, is_observed: Tensor) -> Tensor:
        return mean_size.where(mean_size > 0, self.spec.mean_size).clamp(min=LEAST_SCALE)

    def forward(self, windows: ScaledWindows) -> Tensor:
        """The mean over windows of each one's mean over the observed steps of its horizon."""
        scored = windows.scored[:, self.reach.inputs :]
        return masked.mean(self.losses(windows, scored.shape[1]), scored).mean()


class PublishedTransformer(LaggedNetwork):
    clip_algorithm = "value"  # MXNet clips each entry of the gradient by itself

    def __init__(
        self,
        width: int = 32,
        heads: int = 8,
        dropout: float = 0.1,
        context: int | None = None,
        clip_norm: float = 10.0,
    ) -> None:
        super().__init__(width, dropout, context, clip_norm)
        require_heads(heads, width)
        self.network = partial(EncoderDecoder, width=width, heads=heads, dropout=dropout)

    def model(self, spec: PublishedSpec) -> PublishedModel:
        context = self.context or spec.horizon
        model = PublishedTransformerModel(spec, context, context, EMBEDDING, self.network)
        nn.init.xavier_uniform_(model.embedding[None])
        return model
