"""Sharing a built dataset."""
