from tests.real.browser import page  # noqa: F401
from tests.web.serving import serve  # noqa: F401
