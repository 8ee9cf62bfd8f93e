"""From a file to named cells, from cells to typed columns, and new columns from expressions."""
