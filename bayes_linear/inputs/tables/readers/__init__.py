"""A `Table` for each place that rows come from: text, workbooks, Parquet and Dask."""
