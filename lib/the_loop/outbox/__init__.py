"""Sends the writes that are queued for the forge."""
