"""The leaderboard in each of its formats. No torch, no Ray.

    report -> tables, figures and text -> sections -> formats

`report` reads results folders. `sections` lists what a report holds, and every format follows that
list. `dataframes` has the same figures as rows, and `api` the functions that users call.
"""
