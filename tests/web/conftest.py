from tests.web.serving import serve  # noqa: F401
