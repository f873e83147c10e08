"""`materialize: incremental` with a `window`: each window of time is built, and replaced, whole."""
