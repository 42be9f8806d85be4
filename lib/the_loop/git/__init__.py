"""The repository's mirror, the item's checkout, and what is checked before a push."""
