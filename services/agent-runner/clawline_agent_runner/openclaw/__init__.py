"""The `openclaw` runtime: the Gateway's protocol, its config, and a turn on it."""
