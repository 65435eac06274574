"""Images as people keep them: in folders, in lists and in Parquet files, and their pixels."""
