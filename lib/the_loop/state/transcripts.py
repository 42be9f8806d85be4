"""What agents printed, one file a turn."""

from pathlib import Path

from the_loop.rules.refs import Ref
from the_loop.state.paths import TRANSCRIPT

KEPT = 10


def transcripts(root: Path, ref: Ref) -> list[Path]:
    """Oldest first."""
    return sorted(TRANSCRIPT.path(root, ref.slug).glob("*.log"))


def new_transcript(root: Path, ref: Ref, name: str) -> Path:
    for old in transcripts(root, ref)[: 1 - KEPT]:
        old.unlink()
    return TRANSCRIPT.path(root, ref.slug) / f"{name}.log"
