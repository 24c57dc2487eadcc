"""Checking a dataset or a release."""
