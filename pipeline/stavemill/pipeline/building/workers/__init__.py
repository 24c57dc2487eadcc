"""The processes in which a build's tasks run."""
