"""Confining programs. The watchdog imports this package, so it must import nothing itself."""
