"""Python assets: a function that runs in a process of its own."""
