"""Recent mail: an entry for each message in SQLite, and whole copies of some, a file each."""
