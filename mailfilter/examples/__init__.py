"""What was taught, in SQLite. All SQL is in this package; others only pass a Database around."""

from sqlite3 import Connection as Database
from sqlite3 import Error as DatabaseError

__all__ = ["Database", "DatabaseError"]
