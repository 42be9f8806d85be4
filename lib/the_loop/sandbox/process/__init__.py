"""Starting a program, limiting its time, and ending all that it started."""
