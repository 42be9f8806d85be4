import subprocess

import pytest
from the_loop.git.mirror import Offline
from the_loop.git.mirrored_repo import transfer_error


@pytest.mark.parametrize(
    ("said", "is_outage"),
    [
        ("fatal: repository 'https://example.com/aio-libs/async-timeout.git/' not found", False),
        ("fatal: repository 'https://example.com/octo/eof.git/' not found", False),
        ("Error downloading object: timeout.bin: Object does not exist on the server: [404]", False),
        ("fatal: unable to access 'https://example.com/a/b/': The requested URL returned error: 403", False),
        ("fatal: unable to access 'https://example.com/a/b/': The requested URL returned error: 502", True),
        ("batch response: dial tcp 192.0.2.1:443: i/o timeout", True),
        ("batch response: net/http: TLS handshake timeout\n", True),
        ("fatal: early EOF", True),
    ],
)
def test_an_outage_is_known_by_git_s_words_and_not_by_a_name_among_them(said, is_outage):
    done = subprocess.CompletedProcess([], 128, b"", said.encode())
    assert isinstance(transfer_error("It failed", done), Offline) is is_outage
