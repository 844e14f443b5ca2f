"""Reading delimited text, and writing files safely."""
