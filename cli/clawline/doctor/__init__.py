"""`clawline doctor`: what would stop a workflow, each with its cure."""
