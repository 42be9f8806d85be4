"""The demo's agent: it reads its prompt, edits, runs the test and commits, as a model would."""

import subprocess
import sys
from pathlib import Path


def change(code, subject):
    Path("greet.py").write_text(code)
    subprocess.run([sys.executable, "test_greet.py"], check=True)
    subprocess.run(["git", "commit", "--quiet", "--all", "--message", subject], check=True)


if "strangers" in sys.stdin.read():
    with open("test_greet.py", "a") as test:
        test.write('assert greet() == "Hello, stranger!"\n')
    change('def greet(name="stranger"):\n    return f"Hello, {name}!"\n', "Greet strangers")
    print('Without a name, `greet()` now says "Hello, stranger!". I added a test for it.')
else:
    change('def greet(name):\n    return f"Hello, {name}!"\n', "Greet people by name")
    print("`greet` ignored its argument. It uses it now, and the test passes.")
    print("<pull-request>\nGreet people by name\n\nPuts the name into the greeting.\n</pull-request>")
