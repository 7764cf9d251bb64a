"""The members by name, and which of them a run trains."""

from typing import TYPE_CHECKING

from tabgraph.config import Settings
from tabgraph.plugins import Plugins

if TYPE_CHECKING:
    from tabgraph.data.dataset import Fold
    from tabgraph.members.base import Member

MEMBERS: "Plugins[Member]" = Plugins(
    "tabgraph.members",
    gcn="tabgraph.members.gcn.member:Gcn",
    table2graph="tabgraph.members.table2graph.member:Table2Graph",
    kernel="tabgraph.members.kernel:Kernel",
    ridge="tabgraph.members.ridge:Ridge",
    trees="tabgraph.members.trees:Trees",
)


def chosen_members(fold: "Fold", settings: Settings) -> list[str]:
    """Those that the setting `model` names, and those that join by themselves."""
    joining = [name for name in MEMBERS.names() if MEMBERS[name].joins(fold, settings)]
    return list(dict.fromkeys([*settings.named_members, *joining]))
