"""Keeps the last characters of unbounded output."""

import io


class TailBuffer:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.kept = io.StringIO()

    def add(self, text: str) -> None:
        self.kept.write(text)
        # Trimming only at twice the limit keeps the cost linear.
        if self.kept.tell() > 2 * self.limit:
            end = str(self)
            self.kept = io.StringIO()
            self.kept.write(end)

    def __str__(self) -> str:
        text = self.kept.getvalue()
        return text if len(text) <= self.limit else f"[earlier output left out]\n{text[-self.limit :]}"
