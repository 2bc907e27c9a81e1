"""NATS: subjects and permissions, the connection, and leased work."""
