"""A scripted agent: notes its prompt in a diary, and runs each new line of it that begins with `$ `.

Then it commits what has changed, unless the script has ended with `exit`. It ignores a reminder.
"""

import json
import os
import re
import subprocess
import sys

COMMIT = """if [ "$(git status --porcelain)" ] && [ -z "$(git ls-files --unmerged)" ]
then { git add --all && git commit --quiet --message 'Do the work'; } >&2 || :; fi"""

prompt = sys.stdin.buffer.read().decode()
variables = {name[9:].lower(): value for name, value in os.environ.items() if name.startswith("THE_LOOP_")}
if len(sys.argv) > 1:
    with open(sys.argv[1], "ab", buffering=0) as diary:
        diary.write(json.dumps({**variables, "prompt": prompt}).encode() + b"\n")
if "\n## Before this turn ends\n" in f"\n{prompt}":
    sys.exit()
new = re.split(r"(?m)^## (?:New for this turn|Your last turn was interrupted)$", prompt)[1:]
script = "\n".join(re.findall(r"(?m)^\$ (.*)$", "".join(new)))
os.environ["PROMPT"] = prompt[-100_000:]
sys.exit(subprocess.run(["sh", "-ec", f"{script}\n{COMMIT}" if script else "echo Done."]).returncode)
