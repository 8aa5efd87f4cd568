"""Reading and writing of series. Format readers return `Table`s, which `assembly` interprets."""
