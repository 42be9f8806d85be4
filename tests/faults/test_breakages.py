"""`breakages.py` runs only in `make test-long`, so this tells at once when an edit has outdated an entry."""

import subprocess
import sys

import pytest

from tests.faults.breakages import BREAKAGES
from tests.support.loop import ROOT


@pytest.mark.parametrize("breakage", BREAKAGES, ids=lambda each: each.harm)
def test_a_breakage_fits_the_source_and_names_a_test_that_exists(breakage):
    source = (ROOT / "lib/the_loop" / breakage.file).read_text()
    assert source.count(breakage.old) == 1

    # A stale name in the new text would turn the named test red for the wrong reason.
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    broken = source.replace(breakage.old, breakage.new)
    done = subprocess.run(lint, input=broken, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    file, _, name = breakage.test.partition("[")[0].partition("::")
    assert f"def {name}(" in (ROOT / file).read_text() if name else (ROOT / file).exists()
