"""Analyses an agent's harness."""
