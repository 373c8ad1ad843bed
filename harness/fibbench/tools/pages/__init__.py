"""Self-contained pages: a report on one run, and the leaderboard as a site."""
