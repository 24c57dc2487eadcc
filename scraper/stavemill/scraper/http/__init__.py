"""Fetching files and pages."""
