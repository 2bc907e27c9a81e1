"""The demo: a sample repository, and agents that follow a script."""
