"""The proxy: one SMTP session with a client, relayed live to the MTA."""
