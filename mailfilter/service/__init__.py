"""The running daemon: a supervisor, its SMTP workers, and a training process when there is work."""
