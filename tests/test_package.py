"""What importing the public names costs."""

import subprocess
import sys
from pathlib import Path

import pytest

from reflexion_graph.cli import main

MODULES = ["", ".actors", ".bench", ".evaluators", ".events", ".memory", ".tools", ".tools.sandbox"]


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    return {name.partition(".")[0] for name in printed.split()}


def test_importing_and_building_load_neither_chroma_nor_a_model():
    imports = "\n".join(f"from reflexion_graph{suffix} import *" for suffix in MODULES if suffix != ".bench")
    loaded = loaded_by(f"{imports}\ncreate_reflexion('openai:any', evaluator=UnitTests(writer='local:any'))")

    assert "langgraph" in loaded
    assert not loaded & {
        "chromadb",
        "onnxruntime",
        "tokenizers",
        "mistralrs",
        "openai",
        "langchain_community",
    }
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("command", [[], *([name] for name in main.commands)], ids=str)
def test_help_does_not_import_langchain(command):
    loaded = loaded_by(
        f"from reflexion_graph.cli import main\nmain({[*command, '--help']}, standalone_mode=False)"
    )

    assert "click" in loaded
    assert not loaded & {"langchain_core", "langgraph", "chromadb"}


def test_grading_does_not_wait_for_langchain():
    assert "langchain_core" not in loaded_by("import reflexion_graph.bench.grading")
