"""What GitHub's and Gitea's APIs have in common."""
