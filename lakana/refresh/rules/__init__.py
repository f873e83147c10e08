"""One rule for each part of a query whose change can be told. `registry` lists them."""
