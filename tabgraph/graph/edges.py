"""A similarity graph on disk: Parquet edges, which load as scipy and DGL graphs too."""

from pathlib import Path
from typing import Any

import polars as pl
from scipy import sparse

from tabgraph.errors import InputError
from tabgraph.files import atomic, read_json, write_json
from tabgraph.graph.similarity import Edges

DESCRIPTION = "_graph.json"  # Parquet readers pass over names that start with an underscore.


def check_destination(out: Path) -> None:
    """An earlier graph may be replaced, but nothing else."""
    if out.is_file() or any(
        file.name != DESCRIPTION and not file.match("edges-*.parquet") for file in out.glob("*")
    ):
        raise InputError(f"{str(out)!r} holds something other than a graph. Choose a new folder.")


def write_edges(edges: Edges, out: Path) -> dict[str, Any]:
    check_destination(out)
    with atomic(out) as draft:
        draft.mkdir()
        count = 0
        for number, partition in enumerate(edges.partitions()):
            partition.write_parquet(draft / f"edges-{number:06}.parquet")
            count += partition.height
        described = {
            "rows": len(edges.nearest.ids),
            "edges": count,
            "recall": float(edges.recall),
            "sparsifier": edges.kernel.sparsifier,
            "gamma": float(edges.kernel.gamma),
            "epsilon": float(edges.kernel.epsilon),
            "capped_rows": int(edges.kernel.capped_rows(edges.nearest)),
        }
        write_json(draft / DESCRIPTION, described)
    return described


def load_scipy(folder: str | Path) -> sparse.csr_array:
    """Row i holds the weights of i's neighbours."""
    rows, row, neighbour, weight = _read(Path(folder))
    return sparse.csr_array((weight, (row, neighbour)), shape=(rows, rows))


def load_dgl(folder: str | Path) -> Any:
    """Edges run neighbour → row, as messages do, and `edata["weight"]` holds their weights."""
    import torch

    from tabgraph.graph.sampling import import_dgl

    rows, *columns = _read(Path(folder))
    row, neighbour, weight = map(torch.from_numpy, columns)
    graph = import_dgl().graph((neighbour.long(), row.long()), num_nodes=rows)
    graph.edata["weight"] = weight
    return graph


def _read(folder: Path) -> tuple[Any, ...]:
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{str(folder)!r} is not a folder that `tabgraph graph` wrote.")
    edges = pl.read_parquet(sorted(folder.glob("edges-*.parquet")), glob=False)
    return read_json(folder / DESCRIPTION)["rows"], *(c.to_numpy(writable=True) for c in edges)
