"""What turns have cost."""

from the_loop.base.structs import JsonStruct


class Usage(JsonStruct, frozen=True):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0  # of the tokens, those of agents that report no money

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            round(self.usd + other.usd, 6),
            self.unpriced_tokens + other.unpriced_tokens,
        )
