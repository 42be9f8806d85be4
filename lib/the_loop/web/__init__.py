"""`serve`: the webhook, the API and the dashboard. Needs the extra `web`."""
