"""Puts the seven agents into an OpenClaw install, checks them, and takes them out again."""
