import pytest
from the_loop.admin.init_config import find_repository


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/octo/re.po",
        "HTTPS://x:p@ss@www.GitHub.com/octo/re.po.git/",
        "https://github.com/octo/re.po/issues/5#issuecomment-1",
        "https://github.com/octo/re.po?tab=a/b",
        "git@github.com:octo/re.po.git",
        "ssh://git@ssh.github.com:443/octo/re.po.git",
        " octo/re.po\n",
    ],
)
def test_a_repository_is_found_in_each_form_of_its_address(address):
    assert find_repository(address, None) == "octo/re.po"


@pytest.mark.parametrize("rest", ["", ".git", "/pulls/5/files"])
def test_a_forges_own_folder_is_no_part_of_a_repositorys_name(rest):
    address = f"https://example.org/git/octo/repo{rest}"
    assert find_repository(address, "https://example.org/git/api/v1/") == "octo/repo"
