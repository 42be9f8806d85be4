import subprocess
import sys

from tests.support.loop import ROOT


def test_the_demo_walks_the_workflow_and_ends_with_the_diff():
    said = subprocess.check_output([sys.executable, "-m", "demo.github"], cwd=ROOT, text=True)
    assert "Ready for your approval" in said and "in the sandbox" in said
    assert said.strip().endswith('+assert greet() == "Hello, stranger!"')
