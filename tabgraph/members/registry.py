"""The tabular networks by name, and their form on disk."""

from pathlib import Path

from safetensors.torch import load_file, save

from tabgraph.config.models import GcnSettings, Table2GraphSettings
from tabgraph.files import read_json, write_json
from tabgraph.members.gcn.paper import PaperGcn
from tabgraph.members.gcn.vote import VoteGcn
from tabgraph.members.neural.network import Network, Shape
from tabgraph.members.neural.training import seeded
from tabgraph.members.table2graph.gated import GatedTable2Graph
from tabgraph.members.table2graph.paper import PaperTable2Graph

_SETTINGS = {"gcn": GcnSettings, "table2graph": Table2GraphSettings}


def make_network(
    shape: Shape, settings: GcnSettings | Table2GraphSettings, seed: int = 0
) -> Network:
    as_published = settings.architecture == "paper"
    with seeded(seed):
        if isinstance(settings, GcnSettings):
            return (PaperGcn if as_published else VoteGcn)(shape, settings)
        return (PaperTable2Graph if as_published else GatedTable2Graph)(shape, settings)


def save_network(network: Network, name: str, folder: Path) -> None:
    described = {"shape": network.shape.model_dump(), "settings": network.settings.model_dump()}
    write_json(folder / f"{name}.json", described)
    weights = {key: tensor.cpu().contiguous() for key, tensor in network.state_dict().items()}
    (folder / f"{name}.safetensors").write_bytes(save(weights))


def load_network(name: str, folder: Path) -> Network:
    """Always on the CPU, wherever it was trained."""
    described = read_json(folder / f"{name}.json")
    network = make_network(Shape(**described["shape"]), _SETTINGS[name](**described["settings"]))
    network.load_state_dict(load_file(folder / f"{name}.safetensors"))
    return network.eval()
