import pytest
from the_loop.rules.remote_urls import is_on_forge, resolve_url

FORGE = "https://example.com/git"
PARENT = f"{FORGE}/octo/repo.git"


@pytest.mark.parametrize(
    ("named", "url", "gets_token"),
    [
        ("../lib.git", f"{FORGE}/octo/lib.git", True),
        ("../../other/lib", f"{FORGE}/other/lib", True),
        ("git@example.com:octo/lib.git", f"{FORGE}/octo/lib.git", True),
        ("ssh://git@example.com:2222/octo/lib.git", f"{FORGE}/octo/lib.git", True),
        ("http://example.com/git/octo/lib", f"{FORGE}/octo/lib", True),
        ("https://me@EXAMPLE.com:443/git/octo/lib", f"{FORGE}/octo/lib", True),
        ("../../../../../example.org/lib", "https://example.com/example.org/lib", False),
        ("https://example.com/git/../wiki/lib", "https://example.com/git/../wiki/lib", False),
        ("https://example.com:8443/git/octo/lib", "https://example.com:8443/git/octo/lib", False),
        ("https://example.com@example.org/git/lib", "https://example.com@example.org/git/lib", False),
        ("git@example.org:octo/lib.git", "https://example.org/octo/lib.git", False),
        ("git://example.org/lib.git", "https://example.org/lib.git", False),
    ],
)
def test_a_url_is_resolved_and_gets_the_token_only_on_the_forge(named, url, gets_token):
    assert resolve_url(named, PARENT, FORGE) == url
    assert is_on_forge(url, FORGE) == gets_token


@pytest.mark.parametrize(
    "named", ["", "/srv/lib.git", "file:///srv/lib.git", "ext::sh -c id", "--upload-pack=id", "https://a:b/c"]
)
def test_what_is_no_servers_url_is_refused(named):
    assert resolve_url(named, PARENT, FORGE) is None
