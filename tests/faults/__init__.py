"""The fault suite: seeded episodes of work on a lake, under faults, judged against a model."""
