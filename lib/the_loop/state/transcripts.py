"""What agents printed, one file per turn."""

import time
from pathlib import Path

from the_loop.model.refs import Ref
from the_loop.state.files import remove_tree
from the_loop.state.paths import SESSION, TRANSCRIPT

KEPT = 10
KEPT_SECONDS = 30 * 86400


def transcripts(root: Path, ref: Ref) -> list[Path]:
    """Oldest first."""
    return sorted(TRANSCRIPT.path(root, ref.slug).glob("*.log"))


def new_transcript(root: Path, ref: Ref, name: str) -> Path:
    for old in transcripts(root, ref)[: 1 - KEPT]:
        old.unlink()
    return TRANSCRIPT.path(root, ref.slug) / f"{name}.log"


def prune_transcripts(root: Path) -> None:
    """Delete the transcripts of released items that have had no turn for a month."""
    for slug in TRANSCRIPT.keys(root):
        folder = TRANSCRIPT.path(root, slug)
        if not SESSION.path(root, slug).exists() and folder.stat().st_mtime < time.time() - KEPT_SECONDS:
            remove_tree(folder)
