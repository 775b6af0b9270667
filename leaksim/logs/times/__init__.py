"""Find a table's time and turn it into seconds since 1970 UTC."""
