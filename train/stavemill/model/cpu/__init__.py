"""Faster equivalents of plain torch code, for CPUs only. docs/performance.md has what each one saves."""
