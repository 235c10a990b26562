"""Logging, previews and progress."""
