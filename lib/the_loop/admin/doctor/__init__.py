"""The checks that `the-loop doctor` runs."""
