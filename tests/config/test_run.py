import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgraph.config import make_settings
from tabgraph.config.file import read_settings_file
from tabgraph.config.run import default_name
from tabgraph.errors import InputError


@settings(derandomize=True, max_examples=50)
@given(st.text(st.characters(codec="utf-8")), st.sampled_from(["u:{}@h/db", "u@h/db?password={}"]))
def test_no_form_of_the_settings_shows_a_password(password, place):
    source = "postgresql://" + place.format(f"{password}hunter2{password}")
    made = make_settings({"source": source, "webhook": "https://hooks.example/hunter2"})
    assert made.source == source
    shown = [made, made.model_dump(), made.model_dump_json(), default_name(source, "y")]
    assert "hunter2" not in repr(shown)


@settings(derandomize=True, max_examples=50)
@given(st.text(), st.text())
def test_any_table_and_target_give_a_valid_name(source, target):
    name = default_name(source, target)
    assert make_settings({"name": name}).name == name


@pytest.mark.parametrize(
    "source",
    ["/a/sales.csv.gz", "sales/", "sales/*.parquet", "s3://b/sales/", "sqlite:///sales.db"],
)
def test_a_model_is_named_after_its_table_and_target(source):
    assert default_name(source, "net price") == "sales-net-price"


def test_a_file_has_its_own_folder_and_takes_secrets_from_the_environment(tmp_path, monkeypatch):
    file = tmp_path / "nightly.yaml"
    file.write_text("source: data/*.csv\nscoring:\n  source: postgresql://u:${SECRET}@h/db")
    with pytest.raises(InputError, match="SECRET is not set"):
        read_settings_file(file)
    monkeypatch.setenv("SECRET", "hunter2")
    assert read_settings_file(file) == {
        "source": f"{tmp_path}/data/*.csv",
        "scoring": {"source": "postgresql://u:hunter2@h/db"},
    }


def test_broken_yaml_is_not_quoted(tmp_path):
    (tmp_path / "file.yaml").write_text("name: a\nsource: postgresql://u:hunter2@h/db: x")
    with pytest.raises(InputError, match=r"not valid YAML at line 2\.$"):
        read_settings_file(tmp_path / "file.yaml")
