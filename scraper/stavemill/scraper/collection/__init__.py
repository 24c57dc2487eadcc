"""Collections on disk, and metadata in every form that users bring."""

from stavemill.scraper.collection.metadata import read_metadata

__all__ = ["read_metadata"]
