"""The four stages of a cycle: fetch, route, dispatch and flush."""
