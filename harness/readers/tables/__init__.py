"""Tables as people save them: CSV, Parquet, JSON and workbooks, and what their cells mean."""
