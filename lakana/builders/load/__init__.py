"""Load assets: the files of a landing folder, each loaded once."""
