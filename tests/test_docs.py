"""The documentation's examples run, and its internal links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import clfast

REPOSITORY_ROOT = Path(__file__).parent.parent
PAGE_TEXTS = {
    page: page.read_text(encoding="utf-8")
    for page in sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])
}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGE_TEXTS if "```python" in PAGE_TEXTS[page]],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGE_TEXTS[page], re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {})


@pytest.mark.skipif(sys.platform == "win32", reason="the commands need a POSIX shell")
@pytest.mark.slow
def test_tutorial_commands_run(tmp_path):
    commands = re.findall(
        r"```sh\n(.*?)```", PAGE_TEXTS[REPOSITORY_ROOT / "docs/tutorial.md"], re.DOTALL
    )
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell_command = ["sh", "-ec", "".join(commands)]
    subprocess.run(shell_command, cwd=tmp_path, env=os.environ | {"PATH": search_path}, check=True)
    assert (tmp_path / "tour/labelled.csv").read_bytes().startswith(b"text,predicted,confidence")


def test_api_reference_lists_every_subpackage():
    documented_subpackages = re.findall(
        r"^::: clfast\.(\w+)", PAGE_TEXTS[REPOSITORY_ROOT / "docs/api.md"], re.MULTILINE
    )
    assert tuple(documented_subpackages) == clfast._SUBPACKAGES


def list_anchors(markdown):
    headings = re.findall(r"^#+ (.*)", markdown.lower(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.replace(" ", "-")) for heading in headings]


def test_internal_links_resolve():
    for page, markdown in PAGE_TEXTS.items():
        for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", markdown):
            target = (page.parent / relative_path).resolve() if relative_path else page
            assert target.exists(), (page, relative_path)
            if anchor:
                assert anchor in list_anchors(PAGE_TEXTS[target])
