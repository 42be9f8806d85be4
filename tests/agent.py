"""A scripted agent: notes its prompt in a diary, and runs each new line of it that begins with `$ `."""

import json
import os
import re
import subprocess
import sys

prompt = sys.stdin.buffer.read().decode()
variables = {name[9:].lower(): value for name, value in os.environ.items() if name.startswith("THE_LOOP_")}
if len(sys.argv) > 1:
    with open(sys.argv[1], "ab", buffering=0) as diary:
        diary.write(json.dumps({**variables, "prompt": prompt}).encode() + b"\n")
new = re.split(r"(?m)^## (?:New for this turn|Your last turn was interrupted)$", prompt)[1:]
script = "\n".join(re.findall(r"(?m)^\$ (.*)$", "".join(new))) or "echo Done."
os.environ["PROMPT"] = prompt[-100_000:]
sys.exit(subprocess.run(["sh", "-ec", script]).returncode)
