"""WaveNet (van den Oord et al., 2016) as GluonTS 0.17's torch `WaveNetEstimator` builds it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, linear

from cfbench.errors import require_count
from cfbench.models.neural.decoding import decode
from cfbench.models.neural.heads import cross_entropy, log2_weights
from cfbench.models.neural.published.forecaster import WEIGHT_DECAY, PublishedModel, PublishedNetwork
from cfbench.models.neural.published.windows import PublishedSpec, Reach, ScaledWindows
from cfbench.models.neural.wavenet import DilatedStack, affine, convolution
from cfbench.randomness import categorical_in_two_steps

LAST_CENTRE = 10.0  # of the bins, in a window's mean size
EMBEDDING = 5
MOST_LAYERS = 13


class ResidualLayer(nn.Module):
    """u = tanh(W ∗ x) σ(V ∗ x), and the next layer gets x + R u + b."""

    def __init__(self, width: int, skip_width: int, dilation: int, is_last: bool) -> None:
        super().__init__()
        self.dilation = dilation
        self.gates = nn.Linear(2 * width, 2 * width)  # from the earlier and the present step, to W and V
        self.skip, self.residual = nn.Linear(width, skip_width), None if is_last else nn.Linear(width, width)

    def forward(self, now: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """The next layer's input, and u ÷ 2: tanh(x) ÷ 2 = σ(2x) − ½ is much cheaper than tanh."""
        weight, bias = (torch.cat([2 * one[: len(now)], one[len(now) :]]) for one in self.gates.parameters())
        on_earlier, on_now = weight.chunk(2, 1)
        signal, gate = convolution(on_now, on_earlier, bias, now, earlier).sigmoid_().chunk(2)
        halved = (signal - 0.5) * gate
        if self.residual is None:
            return now, halved
        return now.addmm(2 * self.residual.weight, halved).add_(self.residual.bias[:, None]), halved


class ResidualStack(DilatedStack):
    def __init__(self, width: int, skip_width: int, layers: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            ResidualLayer(width, skip_width, 2**k, k == layers - 1) for k in range(layers)
        )
        self.hidden, self.output = nn.Linear(skip_width, skip_width), nn.Linear(skip_width, outputs)

    def mixed(self, skips: list[Tensor]) -> Tensor:
        """The sum of the layers' skip connections is one product."""
        parts = [cast(ResidualLayer, layer).skip for layer in self.layers]
        weight, bias = (
            2 * torch.cat([one.weight for one in parts], 1),
            torch.stack([one.bias for one in parts]).sum(0),
        )
        return elu(
            affine(self.hidden.weight, self.hidden.bias, elu(affine(weight, bias, torch.cat(skips[1:]))))
        ).T


class PublishedWaveNetModel(PublishedModel):
    """Class k + 1 stands for bin k. GluonTS keeps class 0 for values below −10²⁰, and it stays unused."""

    edges: Tensor
    centres: Tensor

    def __init__(self, spec: PublishedSpec, width: int, skip_width: int, layers: int, bins: int) -> None:
        super().__init__()
        field = 2**layers
        self.spec, self.reach, self.outputs = spec, Reach(field, field - 1, field), bins + 1
        self.embedding, self.bin_embedding = (
            nn.Parameter(torch.randn(EMBEDDING)),
            nn.Parameter(torch.randn(bins + 1, width)),
        )
        self.projection = nn.Linear(
            width + spec.timed_features + 1 + EMBEDDING + 1 + spec.static_features, width
        )
        nn.init.zeros_(self.projection.bias)
        self.network = ResidualStack(width, skip_width, layers, self.outputs)
        centres = torch.linspace(-LAST_CENTRE * spec.has_negatives, LAST_CENTRE, bins, dtype=torch.float64)
        self.register_buffer("edges", ((centres[1:] + centres[:-1]) / 2).float(), False)
        self.register_buffer("centres", torch.cat([centres[:1], centres]).float(), False)

    def scale(self, mean_size: Tensor, is_observed: Tensor) -> Tensor:
        return mean_size.where(mean_size > 0, 1.0)

    def classes(self, values: Tensor) -> Tensor:
        return torch.bucketize(values, self.edges, right=True) + 1

    def _projected(self, windows: ScaledWindows, observed: Tensor) -> tuple[Tensor, Tensor]:
        """What the classes [classes, width] and the features [batch, steps, width] add to the inputs."""
        width, batch = self.bin_embedding.shape[1], len(observed)
        on_class, on_timed, on_static = self.projection.weight.tensor_split(
            [width, width + self.spec.timed_features + 1], 1
        )
        static = [self.embedding.expand(batch, -1), windows.scale.log1p().float()[:, None], windows.static]
        timed = linear(torch.cat([windows.timed, observed[..., None]], 2), on_timed)
        return linear(self.bin_embedding, on_class), timed + linear(
            torch.cat(static, 1), on_static, self.projection.bias
        )[:, None]

    def logits(self, windows: ScaledWindows) -> Tensor:
        """[batch, horizon, classes]. A step's input is the class of the step before."""
        of_class, features = self._projected(windows, windows.observed)
        before = self.classes(windows.values)[:, :-1]
        inputs = features + of_class[before]
        return self.network.last(inputs, inputs.shape[1] - self.reach.inputs).float()

    def forward(self, windows: ScaledWindows) -> Tensor:
        """The horizon's cross-entropy. A step that is not observed counts as 0."""
        classes = self.classes(windows.values)[:, self.reach.history :]
        losses = cross_entropy(self.logits(windows), None, classes)
        return (losses * windows.scored[:, self.reach.inputs :]).mean()

    def sample(self, windows: ScaledWindows, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """A class becomes its own bin's centre, where GluonTS takes the next bin's."""
        (_, inputs, history), samples = self.reach, uniforms.shape[-1]
        is_ahead = torch.arange(windows.observed.shape[1], device=uniforms.device) >= inputs
        of_class, shared = self._projected(windows, windows.observed | is_ahead)
        shared[:, :history] += of_class[self.classes(windows.values)[:, :history]]
        paths, means = torch.empty_like(uniforms[:, 0]), torch.empty_like(uniforms[:, 0, :, 0])

        def draw(ahead: int, outputs: Tensor, fed_back: Tensor) -> None:
            weights = log2_weights(outputs, None).exp2_()
            classes, total = categorical_in_two_steps(weights, uniforms[ahead, 0])
            paths[ahead], means[ahead] = self.centres[classes], (weights @ self.centres / total).mean(-1)
            fed_back.copy_(of_class[classes].movedim(-1, 0))

        step = self.network.decoder_of_parts(shared[:, :inputs], samples)
        unchanged = torch.eye(shared.shape[2], device=shared.device)[None]
        decode(step, shared[:, inputs:], unchanged, (1,), samples, draw)
        return paths, means


class PublishedWaveNet(PublishedNetwork):
    """With `layers` of None it sees two horizons and two seasons, or two weeks of hourly data."""

    def __init__(
        self,
        width: int = 24,
        skip_width: int = 32,
        layers: int | None = None,
        bins: int = 1024,
        clip_norm: float = 10.0,
    ) -> None:
        super().__init__(clip_norm)
        require_count("model.width", width, most=4096)
        require_count("model.skip_width", skip_width, most=4096)
        require_count("model.bins", bins, least=8, most=4096)
        if layers is not None:
            require_count("model.layers", layers, most=MOST_LAYERS)
        self.width, self.skip_width, self.layers, self.bins = width, skip_width, layers, bins

    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr, weight_decay=WEIGHT_DECAY, fused=True)

    def scheduler(self, optimizer: torch.optim.Optimizer, total_steps: int) -> Any:
        return torch.optim.lr_scheduler.ConstantLR(optimizer, factor=1.0)

    def model(self, spec: PublishedSpec) -> PublishedModel:
        layers = self.layers or min((2 * max(spec.season, spec.horizon) - 1).bit_length(), MOST_LAYERS)
        return PublishedWaveNetModel(spec, self.width, self.skip_width, layers, self.bins)
