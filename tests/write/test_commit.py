"""The one commit asks for the rights of its own moment, whoever the writer is."""

import pyarrow as pa
import pytest

import lakana
from lakana.errors import AuthenticationError, PermissionDenied
from lakana.tollkeeper import LakeBackend, RowCountCheck, Tollkeeper


@pytest.mark.parametrize("loss", ["principal", "grant", "token"])
def test_a_library_session_publishes_nothing_once_its_access_is_gone(client, loss):
    client.principals.create("loader")
    grant = client.grants.create(principal="loader", role="ADMIN")
    token = client.tokens.issue("loader", "test")
    keeper = Tollkeeper(LakeBackend(lakana.Client(token=token.token), "dev"))
    session = keeper.table("raw.t").write(pa.table({"id": [1]})).audit([RowCountCheck(1)])
    {
        "principal": lambda: client.principals.deactivate("loader"),
        "grant": lambda: client.grants.revoke(grant.id),
        "token": lambda: client.tokens.revoke(token.id),
    }[loss]()
    with pytest.raises((AuthenticationError, PermissionDenied)):
        session.publish()
    assert client.tables.list("dev") == []
