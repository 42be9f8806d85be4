"""Trackers and code hosts: the two protocols, and an adapter for each forge."""
