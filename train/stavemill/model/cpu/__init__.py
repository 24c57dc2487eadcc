"""Faster equivalents of plain torch code, for CPUs only. Each saves a tenth or more of a step."""
