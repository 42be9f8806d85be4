"""The forge's credentials."""
