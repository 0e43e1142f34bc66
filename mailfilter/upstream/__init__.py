"""Our SMTP client: sessions with the MTA, and the one gate that keeps us from relaying."""
