"""What a server would import at its first requests. Test servers are forked from after this."""

import importlib

from lakana.client import every_contract

for module in (
    "anyio._backends._asyncio",
    "lakana.cli.commands.serve",
    "lakana.cli.entry",
    "lakana.write.loading",
    "lakana.server.app",
    "uvicorn.lifespan.off",
    "uvicorn.loops.auto",
    "uvicorn.protocols.http.h11_impl",
):
    importlib.import_module(module)
list(every_contract())
