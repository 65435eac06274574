"""The leaderboard in each of its formats. No torch, no Ray."""
