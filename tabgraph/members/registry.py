"""The members by name, and which of them a run trains."""

from typing import TYPE_CHECKING

from tabgraph.config import Settings
from tabgraph.config.models import variant_of
from tabgraph.plugins import Plugins

if TYPE_CHECKING:
    from tabgraph.data.dataset import Fold
    from tabgraph.members.base import Member

MEMBERS: Plugins[Member] = Plugins(
    "tabgraph.members",
    gcn="tabgraph.members.gcn.member:Gcn",
    table2graph="tabgraph.members.table2graph.member:Table2Graph",
    kernel="tabgraph.members.kernel:Kernel",
    ridge="tabgraph.members.ridge:Ridge",
    trees="tabgraph.members.trees:Trees",
)


def member_class(name: str) -> type[Member]:
    """The class of a member, or of a variant such as `gcn_2`."""
    return MEMBERS[variant_of(name)[0]]


def chosen_members(fold: Fold, settings: Settings) -> list[str]:
    """Those that the setting `model` names, those that join by themselves, and their variants."""
    joining = [name for name in MEMBERS.names() if MEMBERS[name].joins(fold, settings)]
    return [
        f"{name}_{number}" if number > 1 else name
        for name in dict.fromkeys([*settings.named_members, *joining])
        for number in range(1, 2 + len(getattr(settings.variants, name, ())))
    ]
