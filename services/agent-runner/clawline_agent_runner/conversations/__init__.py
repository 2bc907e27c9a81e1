"""What the monitor may show of the agents' sessions: filtered, kept on disk, published."""
