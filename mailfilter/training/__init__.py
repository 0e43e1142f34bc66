"""From labelled mailboxes to stored examples to a published model."""
