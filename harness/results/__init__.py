"""Stored records and what follows from them. No torch, no Ray.

    sources -> selection -> evaluation -> leaderboard
    cells      models       scores        means and verdicts

Each step is a function of the one before it, and what it returns is never changed.
"""
