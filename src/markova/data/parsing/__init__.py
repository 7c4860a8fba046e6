"""Numbers, dates and symbols from cells of text, for files and dataframes alike."""
