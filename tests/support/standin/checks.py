"""Check runs and commit statuses. Neither moves anything on a pull request."""

from .node import Node, changes


class CheckRun(Node):
    kind = "CR"

    def __init__(self, repo, sha, name, app):
        super().__init__(repo.hub)
        self.repo, self.sha, self.name, self.app = repo, sha, name, app
        self.started_at, self.completed_at = self.hub.stamp(), None
        self.conclusion, self.log, self.summary = None, "", None

    @changes
    def finish(self, conclusion, log="", summary=None):
        self.conclusion, self.log, self.summary = conclusion, log or self.log, summary or self.summary
        self.completed_at = self.hub.stamp()


class Status(Node):
    kind = "SC"

    def __init__(self, repo, sha, context, state, description):
        super().__init__(repo.hub)
        self.repo, self.sha, self.context, self.state = repo, sha, context, state
        self.description, self.created_at = description, self.hub.stamp()
