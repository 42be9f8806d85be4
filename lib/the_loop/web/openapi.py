"""The API's OpenAPI description, from the types that also give schemas/."""

from typing import Any

import msgspec

from the_loop import __version__
from the_loop.base.structs import Json
from the_loop.model.refs import ref_schema
from the_loop.web.api import PREFIX, ROUTES
from the_loop.web.schemas import Failure, Others, WebhookAck


def description() -> Json:
    shapes = [
        Failure,
        Others,
        WebhookAck,
        *(shape for route in ROUTES for shape in (route.params, route.answer)),
    ]
    references, schemas = msgspec.json.schema_components(
        shapes, schema_hook=ref_schema, ref_template="#/components/schemas/{name}"
    )
    known = dict(zip(shapes, references, strict=True))

    def json_of(shape: Any) -> Json:
        return {"description": shape.__name__, "content": {"application/json": {"schema": known[shape]}}}

    def operation(summary: str | None, answer: Any, status: str = "200") -> Json:
        return {"summary": summary, "responses": {status: json_of(answer), "default": json_of(Failure)}}

    webhook = operation(
        "Start a cycle. The forge's signature takes the place of the token.", WebhookAck, "202"
    )
    paths: Json = {
        "/webhook": {"post": webhook | {"security": []}},
        f"{PREFIX}/instances": {"get": operation("The other instances that this one shows.", Others)},
    }
    number = {"name": "number", "in": "path", "required": True, "schema": {"type": "integer", "minimum": 0}}
    for route in ROUTES:
        own = operation(route.handler.__doc__, route.answer)
        if route.method == "GET":
            query = schemas[known[route.params]["$ref"].rpartition("/")[2]]
            own["parameters"] = [
                {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
                for name, schema in query["properties"].items()
            ]
        else:
            own["requestBody"] = json_of(route.params) | {"required": True}
        paths[f"{PREFIX}/{route.name}"] = {route.method.lower(): own}
        paths[f"{PREFIX}/instances/{{number}}/{route.name}"] = {
            "parameters": [number],
            route.method.lower(): own | {"description": "Asked of another instance."},
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "the-loop", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
