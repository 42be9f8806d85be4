"""Which of a repository's files the forge offers as the template of a pull request."""

import re
from collections.abc import Sequence

# In the order in which each forge looks. Forgejo, which is served as Gitea, adds .forgejo and docs.
FOLDERS = {"github": (".github/", "", "docs/"), "gitea": ("", ".forgejo/", ".gitea/", ".github/", "docs/")}
_ENDINGS = {"github": r"(?:\.md|\.txt)?", "gitea": r"\.(?:md|ya?ml)"}
_MOST = 5


def template_paths(forge: str, paths: Sequence[str]) -> list[str]:
    """The one template; or else those in a folder of templates, from which an author would choose."""
    for ending, most in ((_ENDINGS[forge], 1), (r"/[^/]+\.md", _MOST)):
        for folder in FOLDERS[forge]:
            pattern = f"(?i){re.escape(folder)}pull_request_template{ending}"
            if found := sorted(path for path in paths if re.fullmatch(pattern, path)):
                return found[:most]
    return []
