"""The `python` and `bash` examples in the README and the manual run, page by page, in an empty folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import markova as mk

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for language, code in re.findall(r"```(python|bash|toml)\n(.*?)```", text, re.DOTALL):
        if language == "bash":
            subprocess.run(["bash", "-eo", "pipefail", "-c", code], check=True)
        elif language == "toml":
            Path("shown.toml").write_text(code)
            subprocess.run(["markova", "show", "shown.toml"], check=True)
        else:
            exec(compile(code, page.name, "exec"), names)
    for link in re.findall(r"\]\(([\w/.-]+\.(?:md|png|svg))[#)]", text):
        assert (page.parent / link).exists()


def test_the_reference_limits_classes_that_have_internals():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "reference.md")
    entries = re.findall(r"^::: markova\.([A-Z]\w+)\n(?: +options: (.*))?", reference, re.MULTILINE)
    assert len(entries) > 30
    for name, options in entries:
        if "members: false" in options:
            continue
        listed = re.search(r"members: \[(.*?)\]", options)
        members = listed[1].split(", ") if listed else [m for m in vars(getattr(mk, name)) if not m.startswith("_")]
        assert [member for member in members if not re.search(rf"\b{member}\b", manual)] == [], name
