"""The compiler: from a project's files to its manifest, with no lake in sight."""
