"""Answers a GraphQL query by GitHub's own schema. Like GitHub, it puts faults in `errors`, with status 200.

graphql-core and the schema are loaded at a process's first query, since most tests ask none.
"""

import json
from functools import cache
from pathlib import Path

from .graphql_resolvers import CONNECTION, RESOLVERS, Missing, kind_of
from .wire import reply

SCHEMA = Path(__file__).resolve().parents[3] / ".tools/github-graphql-schema.json"


@cache
def schema():
    from graphql import build_client_schema

    assert SCHEMA.exists(), f"run `make {SCHEMA.parent.name}/{SCHEMA.name}` first"
    return build_client_schema(json.loads(SCHEMA.read_bytes()), assume_valid=True)


@cache
def _parsed(query):
    from graphql import GraphQLSyntaxError, parse, validate

    try:
        document = parse(query)
    except GraphQLSyntaxError as error:
        return None, [error]
    return document, validate(schema(), document)


def answer(call):
    from graphql import execute_sync

    document, errors = _parsed(call.json.get("query", ""))
    if errors:
        return reply({"errors": [error.formatted for error in errors]})
    result = execute_sync(
        schema(),
        document,
        context_value=call,
        variable_values=call.json.get("variables"),
        field_resolver=_resolve,
        type_resolver=lambda value, *_: kind_of(value),
    )
    errors = [_reported(error) for error in result.errors or ()]
    return reply({"data": result.data, "errors": errors} if errors else {"data": result.data})


def _resolve(parent, info, **arguments):
    kind, name = info.parent_type.name, info.field_name
    resolvers = CONNECTION if kind.endswith("Connection") else RESOLVERS.get(kind, {})
    if name not in resolvers:
        raise Missing(f"The stand-in does not serve {kind}.{name}", "NOT_SERVED")
    # Without the schema's defaults, so that a resolver need only know the arguments that it honours.
    given = {argument.name.value for argument in info.field_nodes[0].arguments or ()}
    return resolvers[name](info.context, parent, **{key: arguments[key] for key in given & arguments.keys()})


def _reported(error):
    if isinstance(error.original_error, Missing):
        return {"type": error.original_error.kind, **error.formatted}
    if error.path:  # the stand-in's own fault, which must not pass for one of GitHub's answers
        raise error
    return error.formatted
