"""Open files, directories and DataFrames as streams of rows."""
