"""`token issue --expires`."""

import pytest

import lakana
from lakana.errors import AuthenticationError
from tests.support.past import ago


def test_a_token_ends_when_it_expires(admin_token, cli):
    with ago(days=2):
        short, long = (
            cli.json("token", "issue", "admin", "ci", "--expires", t) for t in ("1d", "3d")
        )
    listed = lakana.Client(token=long.token).tokens.list()
    assert [bool(each.expires_at) for each in listed] == [True, True, False]
    with pytest.raises(AuthenticationError, match="expired at"):
        lakana.Client(token=short.token).tokens.list()
    for text in ("soon", "0", "", "400d"):
        assert (
            "--expires is" in cli.error("token", "issue", "admin", "ci", "--expires", text).message
        )
