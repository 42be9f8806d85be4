from .wire import Refusal


def answer(call):
    raise Refusal(501, "GraphQL is not served yet")
