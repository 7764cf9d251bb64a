import pytest

from tabgraph.io.formats import source


@pytest.fixture(params=["small", "large"])
def save(request, tmp_path, monkeypatch):
    """Saves a file. Each test runs twice, as large files take another route."""
    if request.param == "large":
        monkeypatch.setattr(source, "LARGE_BYTES", 0)

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
