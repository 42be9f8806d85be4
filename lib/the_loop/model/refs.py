"""The name of a work item, and the file name that stands for it."""

import re
from collections.abc import Iterable
from typing import Self

REPOSITORY_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}/[A-Za-z0-9_.-]{1,100}"
REF_PATTERN = rf"[A-Za-z]{{1,20}}:{REPOSITORY_PATTERN}#[1-9][0-9]{{0,11}}"
_REF = re.compile(REF_PATTERN)
_SLUG = re.compile(r"([a-z]{1,20})-([a-z0-9_][a-z0-9_.+]{0,99})-([a-z0-9_.-]{1,100})-([1-9][0-9]{0,11})")


class Ref(str):
    """`github:octo/repo#15`, always in lower case, because forges ignore case in names."""

    __slots__ = ()

    def __new__(cls, text: str) -> Self:
        if not isinstance(text, str) or not _REF.fullmatch(text):
            raise ValueError(f"{str(text)[:80]!r} is not a ref; write it like github:octo/repo#15")
        return super().__new__(cls, text.lower())

    @classmethod
    def of(cls, forge: str, repo: str, number: int) -> Self:
        return cls(f"{forge}:{repo}#{number}")

    @classmethod
    def from_slugs(cls, slugs: Iterable[str]) -> list[Self]:
        """The refs that these file names stand for. Any other name is passed over."""
        matches = filter(None, map(_SLUG.fullmatch, sorted(slugs)))
        return [cls(f"{m[1]}:{m[2].replace('+', '-')}/{m[3]}#{m[4]}") for m in matches]

    @property
    def forge(self) -> str:
        return self.partition(":")[0]

    @property
    def repo(self) -> str:
        return self.partition(":")[2].partition("#")[0]

    @property
    def number(self) -> int:
        return int(self.partition("#")[2])

    @property
    def slug(self) -> str:
        return f"{repository_slug(self.forge, self.repo)}-{self.number}"

    def sibling(self, number: int) -> Self:
        """Another issue or pull request of the same repository."""
        return self.of(self.forge, self.repo, number)


def repository_slug(forge: str, repo: str) -> str:
    # No name holds a plus sign, so this keeps a-b/c and a/b-c apart.
    owner, _, name = repo.lower().partition("/")
    return f"{forge}-{owner.replace('-', '+')}-{name}"
