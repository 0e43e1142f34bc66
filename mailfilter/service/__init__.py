"""The running daemon: a supervisor, its SMTP workers, and a training process when there is work."""

BACKLOG = 1024
DRAIN_SECONDS = 60  # how long mail in flight gets after SIGTERM
