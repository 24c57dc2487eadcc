"""Finding, listing and hashing a build's files."""
