"""Moved to `stavemill.dataset.manifest`."""

from stavemill.dataset.manifest import SCHEMA_FILE, manifest_schema

__all__ = ["SCHEMA_FILE", "manifest_schema"]
