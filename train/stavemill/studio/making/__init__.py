"""The Make music page: orders, the pieces on disk, their cards and their sheet music."""
