"""Answers a GraphQL query. Like GitHub, it reports what is wrong in `errors`, with status 200."""

import inspect

from .graphql_syntax import Fragment, Invalid, Parser
from .graphql_types import MEMBERS, TYPES, Missing, kind_of
from .wire import reply


def answer(call):
    try:
        parser = Parser(call.json.get("query", ""), call.json.get("variables") or {})
        selections = parser.query()
        _check(parser.root, selections)
    except Invalid as error:
        return reply({"errors": [{"message": str(error)}]})
    errors = []

    def complete(kind, value, selections, path):
        if isinstance(value, Missing):
            errors.append({"type": value.kind, "path": path, "message": str(value)})
            return None
        if isinstance(value, list):
            return [complete(kind, one, selections, [*path, n]) for n, one in enumerate(value)]
        if kind is None or value is None:
            return value
        kind, data = kind_of(value) if kind in MEMBERS else kind, {}
        for field in _fields(kind, selections):
            inner, resolve = _definition(kind, field.name)
            try:
                result = resolve(call, value, **field.arguments)
            except Missing as missing:
                result = missing
            data[field.alias] = complete(inner, result, field.selections, [*path, field.alias])
        return data

    data = complete(parser.root, call, selections, [])
    return reply({"data": data, "errors": errors} if errors else {"data": data})


def _definition(kind, name):
    if name == "__typename":
        return None, lambda call, parent: kind
    if name not in TYPES[kind]:
        raise Invalid(f"Field '{name}' doesn't exist on type '{kind}'")
    return TYPES[kind][name]


def _covers(kind):
    return set(MEMBERS.get(kind, [kind]))


def _fields(kind, selections):
    for selection in selections:
        if not isinstance(selection, Fragment):
            yield selection
        elif kind in _covers(selection.on):
            yield from _fields(kind, selection.selections)


def _check(kind, selections):
    """Before any data is read, so that a mistake shows even in a branch that no data reaches."""
    for selection in selections:
        if isinstance(selection, Fragment):
            if not _covers(kind) & _covers(selection.on):
                raise Invalid(f"Fragment on {selection.on} can't be spread inside {kind}")
            _check(selection.on, selection.selections)
            continue
        inner, resolve = _definition(kind, selection.name)
        try:
            inspect.signature(resolve).bind(None, None, **selection.arguments)
        except TypeError as error:
            raise Invalid(f"Field '{selection.name}': {error}") from None
        if bool(inner) != bool(selection.selections):
            raise Invalid(f"Field '{selection.name}' must {'' if inner else 'not '}have selections")
        _check(inner, selection.selections)
