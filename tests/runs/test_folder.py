import errno
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cfbench.errors import RunError
from cfbench.runs.files import csv_text, read_table, write_table
from cfbench.runs.folder import Folder, claim, slug
from cfbench.runs.settings import settings_hash


@pytest.fixture
def folder(tmp_path):
    with claim(tmp_path, "test", {"seed": 0}) as claimed:
        yield claimed


def test_a_full_disk_is_named_and_leaves_the_earlier_file(folder, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    folder.write("note.txt", "first")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match=r"note\.txt: No space left on device.*intact"):
        folder.write("note.txt", "second")
    assert (folder.path / "note.txt").read_text() == "first" and not list(folder.path.glob("*.partial"))


def test_a_table_cut_at_the_end_of_a_row_is_noticed(folder):
    write_table(folder, "results.csv", pd.DataFrame({"value": [1.0, 2.0]}))
    folder.finish()
    (folder.path / "results.csv").write_text("value\n1.0\n")
    with pytest.raises(RunError, match=r"results\.csv is missing or damaged: it has changed"):
        read_table(Folder.open(folder.path), "results.csv")


@pytest.mark.parametrize(
    ("manifest", "message"), [({"format_version": 4}, "newer cfbench"), ([], "no format version")]
)
def test_an_unknown_format_is_neither_read_nor_resumed(tmp_path, manifest, message):
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(RunError, match=message):
        Folder.open(tmp_path)
    with pytest.raises(RunError, match=message), claim(tmp_path, "audit", {}):
        pass
    assert json.loads((tmp_path / "run.json").read_text()) == manifest


def test_a_folder_whose_claim_was_killed_midway_can_be_claimed(tmp_path):
    (tmp_path / "run.json.partial").write_text("{")
    with claim(tmp_path, "audit", {"seed": 1}):
        (tmp_path / "config.yaml").unlink()
    with claim(tmp_path, "audit", {"seed": 1}) as folder:
        assert folder.config() == {"seed": 1}


def test_another_commands_folder_is_refused(tmp_path):
    with claim(tmp_path, "bounds", {}):
        pass
    with pytest.raises(RunError, match="another command"), claim(tmp_path, "audit", {}):
        pass


def test_the_hash_follows_only_what_changes_numbers():
    plain = settings_hash({"seed": 0, "model": {"a": 1, "b": 2}})
    assert plain == settings_hash(
        {"model": {"b": 2, "a": 1}, "seed": 0, "out": "x", "workers": 3, "logger": {}}
    )
    assert plain != settings_hash({"seed": 0, "model": {"a": 1, "b": 3}})


def test_replacing_outputs_removes_only_the_earlier_outputs(folder, tmp_path):
    folder.replace_outputs([("tables/a.md", "a"), ("tables/b.md", "b")])
    (tmp_path / "tables/mine.md").write_text("mine")
    folder.replace_outputs([("tables/b.md", "new")])
    assert {p.name: p.read_text() for p in tmp_path.glob("tables/*")} == {"b.md": "new", "mine.md": "mine"}


@given(st.lists(st.text(max_size=300), min_size=1, max_size=4))
@example(["..", "../x", "/", "語" * 300])
def test_a_slug_is_one_short_visible_name(words):
    name = slug(*words)
    assert Path(name).name == name and name[0] not in ".-=" and len(name.encode()) < 200


@given(st.lists(st.text("=+-@\t\r\n'\", aNü1", min_size=1, max_size=5), min_size=1, max_size=5))
@example(["NA", "'=1", " ", "a\rb"])
@example(["007", "1e3"])
def test_text_survives_a_csv_and_never_starts_a_formula(tmp_path_factory, texts):
    table = pd.DataFrame({"unique_id": pd.Categorical(texts), "value": -0.1})
    folder = Folder(tmp_path_factory.mktemp("csv"), {})
    write_table(folder, "table.csv", table)
    assert read_table(folder, "table.csv").to_dict("list") == table.to_dict("list")
    cells = pd.read_csv(folder.path / "table.csv", dtype=str, keep_default_na=False)
    assert not cells["unique_id"].str.match(r"[=+\-@\t\r]").any() and set(cells["value"]) == {"-0.1"}


@pytest.mark.filterwarnings("error")
def test_headers_are_escaped_and_empty_columns_stay_empty():
    table = pd.DataFrame({"=a": pd.Series([None], dtype=object), "b": [1]})
    assert csv_text(table) == "'=a,b\n,1\n"
