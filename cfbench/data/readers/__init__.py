"""Files and in-memory tables, read into panels."""
