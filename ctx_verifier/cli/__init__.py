"""The ctx-verifier command, one file a subcommand."""
