"""What is known of a sender besides the message: rules, people we know, and proof of who it is."""

LOOK_UP_SECONDS = 2  # for all look-ups about one message
