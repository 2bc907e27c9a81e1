"""Runs commands in a sandbox. The only holder of the Docker socket."""
