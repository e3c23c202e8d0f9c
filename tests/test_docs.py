import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from seqloom.keywords import SettingKeywords

DOCS = Path(__file__).parent.parent / "docs"


@pytest.fixture(autouse=True)
def _reduce_validation(monkeypatch):
    monkeypatch.setattr("seqloom.training.schedule._VALIDATION_COUNT", 1)
    monkeypatch.setattr("seqloom.cores.count_available_cores", lambda: 1)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("python.md", "1999-05-03"),
        ("classifying.md", "negative\n{'positive': 0.9"),
        ("tagging.md", "['B-PER', 'O', 'B-LOC']\n[Span(label='PER', text='Ada', start=0, end=3"),
        ("language-models.md", "['el"),
        ("speech.md", "so do\n[TimedWord(text='so'"),
        ("trigger-words.md", "detected at 2."),
        ("captioning.md", " above a "),
        ("deployment.md", "after 1999 comes -"),
    ],
)
def test_the_python_examples_run(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(blocks), {})
    assert printed in capsys.readouterr().out


def test_the_notebook_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(Image=Image.open))
    cells = json.loads((DOCS / "tour.ipynb").read_bytes())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
    assert "rome\n1999-05-03\n" in capsys.readouterr().out


def test_links_between_pages_resolve():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for name, anchor in re.findall(r"\]\(([\w/.-]+\.md)?#?([\w-]*)\)", page.read_text("utf-8")):
            text = (page.parent / name if name else page).read_text("utf-8")
            headings = [re.sub(r"[^\w -]", "", h).lower() for h in re.findall("(?m)^#+ (.*)", text)]
            assert not anchor or anchor in [h.replace(" ", "-") for h in headings], (page, anchor)


def test_every_setting_is_documented():
    page = (DOCS / "training.md").read_text("utf-8")
    assert [
        name
        for name in SettingKeywords.__optional_keys__
        if not re.search(f"`(--)?{name}[` ]", page)
    ] == []
