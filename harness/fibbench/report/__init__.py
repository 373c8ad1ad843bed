"""What is built from stored records: the leaderboard, its exports, and comparisons."""
