"""CLAUDE.md, AGENTS.md and rules, wherever they lie, each with the files that it imports."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from the_loop.agents.repo_setup.files import Tree, header_fields, split_header

LONGEST_FILE = 100_000  # bytes
MOST_INSTRUCTIONS = 500
PROMPT_ROOM = 200_000  # characters
_IMPORT_DEPTH = 5  # as in Claude Code
_NOTES = re.compile(r"(|.*?/)(?:AGENTS(?:\.override)?|(?:\.claude/)?CLAUDE|CLAUDE\.local)\.md", re.S)
_RULE = re.compile(r"(|.*?/)\.claude/rules/.+\.md", re.S)
_IMPORT = re.compile(r"(?<![^\s(*_])@((?:\\ |[^\s#\\])+)")


class Instruction(NamedTuple):
    source: str
    patterns: tuple[str, ...]  # of the files that it is for; none if it always holds
    text: str

    @property
    def section(self) -> str:
        scope = f", for work on {', '.join(f'`{each}`' for each in self.patterns)}" * bool(self.patterns)
        return f"### From `{self.source}`{scope}\n\n{self.text}"


def read_instructions(tree: Tree, files: Mapping[str, str], problems: list[str]) -> list[Instruction]:
    """Those that always hold come first. `files` are the real paths of those in the agents' folders."""
    found: dict[tuple[str, tuple[str, ...]], Instruction] = {}
    texts: dict[str, str] = {}
    sources = sorted(_sources(tree, files), key=lambda each: (each[1].count("/"), each[0]))
    short = [real for *_, real in sources[:MOST_INSTRUCTIONS] if real and tree.size(real) <= LONGEST_FILE]
    at_hand = dict(zip(short, tree.read(short), strict=True))  # each read starts git

    def read(real: str) -> str:
        if real not in texts:
            is_long = tree.size(real) > LONGEST_FILE
            is_huge = tree.size(real) > 100 * LONGEST_FILE
            data = b"" if is_huge else at_hand.get(real) or tree.read([real])[0][:LONGEST_FILE]
            if is_long:
                problems.append(f"{real}: {'the end' if data else 'all'} of it, since it is over 100 KB")
            texts[real] = "" if b"\0" in data else data.decode("utf-8-sig", "replace").strip()
        return texts[real]

    def add(real: str, patterns: tuple[str, ...], depth: int = 0) -> None:
        if (real, patterns) in found or (real, ()) in found or len(found) == MOST_INSTRUCTIONS:
            return
        text = split_header(read(real))[1].strip()
        found[real, patterns] = Instruction(real, patterns, text)
        for name in imports(text) if depth < _IMPORT_DEPTH else ():
            path = posixpath.join(posixpath.dirname(real), name)
            if other := not name.startswith("/") and (tree.file(path) or tree.file(path.rstrip(".,;:!?)*_"))):
                add(other, patterns, depth + 1)

    for name, folder, real in sources:
        if len(found) == MOST_INSTRUCTIONS:
            problems.append(
                f"{name} and those after it: there are over {MOST_INSTRUCTIONS} instruction files"
            )
            break
        if real is None:
            problems.append(f"{name}: the link leads to no file of the repository")
            continue
        if b"\0" in at_hand.get(real, b""):
            problems.append(f"{name}: it is not UTF-8 text")
        own = _patterns(header_fields(read(real)).get("paths")) if _RULE.fullmatch(name) else []
        prefix = re.sub(r"[\[\]*?]", r"\\\g<0>", folder)
        # As in .gitignore, a pattern without a slash holds at any depth.
        within = (f"**/{each}" if folder and "/" not in each else each.lstrip("/") for each in own)
        add(real, tuple(prefix + each for each in within) or (f"{prefix}**",) * bool(folder))
    return sorted((each for each in found.values() if each.text), key=lambda each: bool(each.patterns))


def _sources(tree: Tree, files: Mapping[str, str]) -> Iterator[tuple[str, str, str | None]]:
    """Each one's name, the folder that it is for, and its real path."""
    for name in {*tree.paths, *files}:
        if name.endswith(".md") and (match := _RULE.fullmatch(name) or _NOTES.fullmatch(name)):
            is_overridden = name == f"{match[1]}AGENTS.md" and tree.file(f"{match[1]}AGENTS.override.md")
            if not is_overridden:
                yield name, match[1], tree.file(name)


def _patterns(paths: object) -> list[str]:
    listed = paths if isinstance(paths, list) else re.findall(r"(?:\{[^{}]*\}|[^,])+", str(paths or ""))
    return [pattern for each in listed if (pattern := str(each).strip())]


def imports(text: str) -> list[str]:
    """What follows each `@` that is not in code or a comment."""
    if "@" not in text:
        return []
    from the_loop.text.markdown import blocks, spans

    names = []
    for block in blocks(text):
        if block.kind not in ("fence", "code_block", "html_block"):
            part = text[block.start : block.end]
            code = [range(span.start, span.end) for span in spans(part) if span.kind in ("code", "html")]
            names += [at[1] for at in _IMPORT.finditer(part) if not any(at.start() in each for each in code)]
    return [name.replace("\\ ", " ") for name in names]


def as_one_text(instructions: Iterable[Instruction]) -> str:
    """For an agent that cannot load them as they are needed."""
    sections, left_out, room = [], [], PROMPT_ROOM
    for each in instructions:
        if len(each.section) <= room:
            sections.append(each.section)
            room -= len(each.section)
        else:
            left_out.append(f"`{each.source}`")
    if left_out:
        sections.append(f"There was no room for {', '.join(left_out)}. Read them in `forge/base` as needed.")
    return "\n\n".join(sections)
