"""The first stage: asking the forge what has changed."""
