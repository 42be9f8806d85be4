"""The mypy plugin, without which a wrong field in `replace` would pass `make types`."""

import re
import subprocess
import sys
from pathlib import Path

PLUGIN = Path(__file__).parents[1] / "tools/mypy_replace.py"
SOURCE = """\
from msgspec import Struct
from msgspec.structs import replace

class Base(Struct, frozen=True):
    name: str

class Item(Base, frozen=True, kw_only=True):
    turns: int = 0

def change(item: Item) -> None:
    replace(item, name="inherited", turns=1)
    replace(item)
    replace(item, turn=1)  # call-arg
    replace(item, turns="1")  # arg-type
    replace(item, name=None)  # arg-type
    replace(replace(item, turns=1), nmae="nested")  # call-arg
    replace(item, turns=1).missing  # attr-defined
"""


def test_each_field_is_checked_against_the_struct(tmp_path):
    (tmp_path / "sample.py").write_text(SOURCE)
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nplugins = {PLUGIN}\n")
    argv = [sys.executable, "-m", "mypy", "sample.py"]
    output = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = enumerate(SOURCE.splitlines(), 1)
    wanted = [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert re.findall(r"sample.py:(\d+): error: .*\[([a-z-]+)\]", output) == wanted
