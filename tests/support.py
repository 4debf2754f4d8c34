"""Small helpers that several test files share."""

import pkgutil
from importlib import resources

import torch
import yaml

from cfbench import specs
from cfbench.cli.main import options
from cfbench.data.clock import Clock
from cfbench.data.panel import Panel


def config_of(group, name):
    return yaml.safe_load((resources.files("cfbench.conf") / group / f"{name}.yaml").read_text())


def built(group, name, **changes):
    return specs.build({**config_of(group, name), **changes})


# Outside models, which cfbench only calls, have their own tests.
# So have the published networks, which lack the target transform that most tests of a model rely on.
HOMES = {
    name: pkgutil.resolve_name(config_of("model", name)["_target_"]).__module__ for name in options("model")
}
PUBLISHED = [name for name, home in HOMES.items() if ".published." in home]
OWN_MODELS = [name for name, home in HOMES.items() if ".external." not in home and name not in PUBLISHED]


def panel_of(values, clock=None, **fields):
    values = torch.as_tensor(values, dtype=torch.float64)
    return Panel.of([f"s{row:04}" for row in range(len(values))], values, clock or Clock(), **fields)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
