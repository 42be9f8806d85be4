"""A scripted agent's part in the workflow: for each phase, a shell command and a last message.

As a program it is a command agent. Arguments: DIARY [PLAN], where PLAN is a JSON file of commands to run
instead at some phases, one for each time that the phase comes up.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

NO_FINDINGS = "<findings>\n</findings>"


def write(name, *headings, text="Some text."):
    body = "".join(f"## {heading}\\n\\n{text}\\n\\n" for heading in headings)
    return f"printf '{body}' > $spec/{name}"


STEPS = {
    "requirements-definition": (
        write("requirements.md", "Problem", "Acceptance criteria"),
        "<pull-request>\nGreet the user\n\nAdds a greeting.\n</pull-request>",
    ),
    "design": (write("design.md", "Approach", "Alternatives", "Risks"), "Designed."),
    "test-planning": (write("testing-plan.md", "Test cases", "How to run"), "Planned."),
    "design-approval": ("echo 'Revised.' >> $spec/design.md", "I revised the design."),
    "tasks-breakdown": (write("tasks.md", "Tasks", text="- [ ] Greet"), "Split."),
    "planning": (
        write("contribution.md", "Goal", "Success criteria", "Approach", "Tasks", text="- [ ] Greet"),
        "Planned.",
    ),
    "implementation": (
        "echo hello > greeting.txt; find $spec -name '*.md' -exec perl -pi -e 's/\\[ \\]/[x]/' {} +",
        "Implemented.",
    ),
    "verification": (
        write("verification.md", "Results", text="- [x] It greets\\n- [x] In English"),
        "Verified.",
    ),
    "self-review": (":", NO_FINDINGS),
    "critic": (":", NO_FINDINGS),
    "critic-review": ("echo polite >> greeting.txt", "Fixed."),
    "security-review": (write("security-review.md", "Checklist", "Risk tier", text="2: contained"), "Safe."),
    "needs-review": ("echo friendly >> greeting.txt", "I changed it."),
    "complete": (":", "It is done."),
}


def phase_of(prompt):
    return "critic" if "You are a critic" in prompt else re.findall(r"(?m)^## Phase: ([a-z-]+)", prompt)[-1]


def in_spec(command):
    commit = "git add --all && git commit --quiet --message 'Do the phase' >&2 || :"
    return f"spec=docs/specs/issue-${{THE_LOOP_REF##*#}}; mkdir -p $spec; {command}\n{commit}"


def main(diary, plan=None):
    prompt = sys.stdin.buffer.read().decode()
    phase = phase_of(prompt)
    turn = {name[9:].lower(): value for name, value in os.environ.items() if name.startswith("THE_LOOP_")}
    earlier = (
        [json.loads(line) for line in Path(diary).read_text().splitlines()] if Path(diary).exists() else []
    )
    times = len({each["turn_id"] for each in earlier if each["phase"] == phase} - {turn["turn_id"]})
    with open(diary, "a") as file:
        file.write(json.dumps({**turn, "prompt": prompt, "phase": phase}) + "\n")
    instead = json.loads(Path(plan).read_text()).get(phase, [])[times:] if plan else []
    command, message = (instead[0], "") if instead else STEPS[phase]
    code = subprocess.run(["sh", "-ec", in_spec(command)]).returncode
    print(message)
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
