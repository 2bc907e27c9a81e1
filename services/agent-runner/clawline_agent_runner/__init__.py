"""Prepares a run's folder, drives one agent, and commits what it changed."""
