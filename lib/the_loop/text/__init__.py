"""Parsing and sanitizing text. Pure: nothing here reads a file, a clock or the network."""
