"""The commands, a module for each subject. `lakana.cli.directory` leads to them."""
