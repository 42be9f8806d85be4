"""The nouns and the rules over them. Pure: nothing here reads a file, a clock or the network."""
