"""What a ticket or a comment points to: an attached file, or another issue or pull request."""

from the_loop.base.structs import JsonStruct


class Fetched(JsonStruct, frozen=True):
    """It has a `path`, a `quotation` or a `problem`."""

    name: str  # an attachment's address, or an item's ref
    path: str = ""  # stored relative to the item's attachments; absolute in a prompt's context
    is_image: bool = False
    quotation: str = ""  # in quoted blocks already
    problem: str = ""  # why it was not fetched
