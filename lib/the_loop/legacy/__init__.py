"""Importing the config and state of the-loopy-one."""
