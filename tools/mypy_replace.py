"""A mypy plugin that checks `msgspec.structs.replace`, typed as `**Any`, against the struct's fields."""

from collections.abc import Callable

from mypy.nodes import ARG_NAMED_OPT, ARG_POS, ARG_STAR2
from mypy.plugin import FunctionSigContext, Plugin
from mypy.types import CallableType, FunctionLike, Instance, get_proper_type


def _signature(ctx: FunctionSigContext) -> FunctionLike:
    struct = get_proper_type(ctx.api.get_expression_type(ctx.args[0][0])) if ctx.args[0] else None
    method = struct.type.get_method("__init__") if isinstance(struct, Instance) else None
    init = method.type if method else None
    if not (struct and isinstance(init, CallableType)) or ARG_STAR2 in init.arg_kinds:
        return ctx.default_signature
    return ctx.default_signature.copy_modified(
        arg_names=[None, *init.arg_names[1:]],
        arg_kinds=[ARG_POS, *[ARG_NAMED_OPT] * (len(init.arg_kinds) - 1)],
        arg_types=[struct, *init.arg_types[1:]],
        ret_type=struct,
        variables=(),
    )


class CheckReplace(Plugin):
    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], FunctionLike] | None:
        return _signature if fullname == "msgspec.structs.replace" else None


def plugin(version: str) -> type[Plugin]:
    return CheckReplace
