import httpx

import lakana


@lakana.asset(
    description="Payments, from a paged API.",
    secrets=["payments-api"],
    materialize="incremental",
    incremental_key="id",
)
def payments(run, secrets):
    url, after = secrets["payments-api"]["url"], run.since or 0
    while page := httpx.get(url, params={"after": after}).raise_for_status().json():
        yield page
        after = page[-1]["id"]
