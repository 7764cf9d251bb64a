import pytest

from tabgraph.io import files


@pytest.fixture(params=["one block", "many blocks"])
def save(request, tmp_path, monkeypatch):
    """Saves a file. Each test runs twice, the second time as if the file were large."""
    if request.param == "many blocks":
        monkeypatch.setattr(files, "FIRST_BLOCK", 16)
        monkeypatch.setattr(files, "LARGEST_BLOCK", 4_096)

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
