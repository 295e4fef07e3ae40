"""Tables that are not stored as text: Excel workbooks and Parquet files."""
