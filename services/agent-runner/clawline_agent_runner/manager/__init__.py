"""The Manager: its three tools, waking it, and keeping its sessions short."""
