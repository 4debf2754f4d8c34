"""What the published DeepAR and Transformer share: lagged inputs, and a Student-t output."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cfbench.errors import require_count, require_share
from cfbench.models.neural.decoding import decode
from cfbench.models.neural.heads import StudentTHead, student_t_loss
from cfbench.models.neural.network import Sizes, StepNetwork
from cfbench.models.neural.published.forecaster import PublishedModel, PublishedNetwork
from cfbench.models.neural.published.windows import PublishedSpec, Reach, ScaledWindows
from cfbench.preprocessing.lags import LagFeatures

LEAST_SCALE = 1e-10


class PublishedStudentT(StudentTHead):
    @staticmethod
    def parameters_of(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        loc, scale, df = outputs.movedim(-1, 0).contiguous()
        return 2 + softplus(df), loc, softplus(scale).clamp(min=torch.finfo(scale.dtype).eps)


class LaggedModel(PublishedModel):
    """A step's inputs are its lags, an embedding that all series share, and the window's features."""

    outputs = PublishedStudentT.outputs
    lags: Tensor

    def __init__(
        self,
        spec: PublishedSpec,
        context: int,
        inputs: int,
        embedding: int,
        network: Callable[[Sizes], StepNetwork],
    ) -> None:
        super().__init__()
        self.spec, self.reach = spec, Reach(context, inputs, inputs + max(spec.lags))
        width = len(spec.lags) + embedding + spec.static_features + 1 + spec.timed_features
        self.embedding, self.head = nn.Parameter(torch.randn(embedding)), PublishedStudentT()
        self.network = network(Sizes(width, self.outputs, context, spec.horizon))
        self.register_buffer("lags", torch.tensor(spec.lags), False)

    def inputs(self, windows: ScaledWindows) -> Tensor:
        """[batch, steps, width]"""
        furthest, (batch, steps, _) = max(self.spec.lags), windows.timed.shape
        lagged = LagFeatures(self.lags, furthest).read(windows.values, furthest).mT
        log_scale = windows.scale.log().float()[:, None]
        static = torch.cat([self.embedding.expand(batch, -1), windows.static, log_scale], 1)
        return torch.cat([lagged, static[:, None].expand(-1, steps, -1), windows.timed], 2)

    def distribution(self, windows: ScaledWindows, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        """Degrees of freedom, loc and scale of the last steps' scaled values; each [batch, steps]."""
        return self.head.parameters_of(self.network.last(self.inputs(windows), steps).float())

    def losses(self, windows: ScaledWindows, steps: int) -> Tensor:
        """The last steps' negative log-likelihoods [batch, steps], in the data's units."""
        scaled = student_t_loss(*self.distribution(windows, steps), windows.values[:, -steps:])
        return scaled + windows.scale.log().float()[:, None]

    def sample(self, windows: ScaledWindows, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        shared, samples = self.inputs(windows), uniforms.shape[-1]
        paths, means = torch.empty_like(uniforms[:, 0]), torch.empty_like(uniforms[:, 0, :, 0])

        def draw(ahead: int, outputs: Tensor, fed_back: Tensor) -> None:
            paths[ahead], expected = self.head.draw(outputs, uniforms[ahead])
            fed_back[0], means[ahead] = paths[ahead], expected.mean(-1)

        step = self.network.decoder_of_parts(shared[:, : self.reach.inputs], samples)
        places = torch.eye(len(self.lags), shared.shape[2], device=shared.device)[:, None]
        decode(step, shared[:, self.reach.inputs :], places, self.spec.lags, samples, draw)
        return paths, means


class LaggedNetwork(PublishedNetwork):
    """A `context` of None is the horizon."""

    def __init__(self, width: int, dropout: float, context: int | None, clip_norm: float) -> None:
        super().__init__(clip_norm)
        require_count("model.width", width, most=4096)
        require_share("model.dropout", dropout)
        if context is not None:
            require_count("model.context", context, most=10_000)
        self.context = context
