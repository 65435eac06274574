"""Stored records and what follows from them. No torch, no Ray.

    store -> sources -> selection -> scores -> leaderboard

Folders give cells. A rule selects a model in each, and measuring those gives the long table of
scores. A leaderboard pivots that table and asks `stats` for its verdicts. Each step is a function
of the one before it, and what it returns is never changed.
"""
