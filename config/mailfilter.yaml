# mailfilter's settings. Every key is optional and is shown with its default.
# A change applies within a second. A file with a mistake is reported and changes nothing.
# Keys marked (restart) need `systemctl restart mailfilter`.

# Where we take SMTP. "[::]:25" is every IPv4 and IPv6 address. (restart)
listen: 127.0.0.1:10025

# The MTA that gets the mail. It should listen on loopback only.
upstream: 127.0.0.1:10026

# Where the MTA finds our milter: host:port, such as 127.0.0.1:10027, or unix:PATH. Only
# trusted_peers may connect. `mailfilter connect` sets it. null: none.
milter: null

# Mailboxes to filter by IMAP. `mailfilter init --imap` writes one; docs/imap.md has all keys.
#   accounts:
#     - host: imap.example.org
#       user: ann@example.org
#       password_file: /etc/mailfilter/ann.password
# (restart)
accounts: []

# Examples, models and the drop folder. Without this key: /var/lib/mailfilter for root, and
# ~/.local/share/mailfilter for anyone else. (restart)
#state_dir: /var/lib/mailfilter

# observe: add one header, X-Mailfilter-Observed, and change or refuse nothing. `mailfilter status`
# and `mailfilter log` show what would have been done.
mode: enforce

thresholds:
  # From here the verdict is spam and X-Spam-Flag is added. Up to 1 - flag it is ham.
  flag: 0.9
  # From here a message is refused with 550. null: never.
  reject: 0.999

# Put before the subject of flagged mail, for people who cannot filter by header: "[SPAM]", with
# the quotes. null: none.
subject_tag: null

# Thresholds and tags for some recipients. The first rule that matches counts, and what it leaves
# out comes from above. A message for several recipients gets the mildest of their thresholds, and
# a tag only if all have one.
#   recipients:
#     - match: "sales@*"
#       flag: 0.99
#       reject: null
#       subject_tag: "[SPAM]"
recipients: []

# This mail may be flagged but is never rejected. Patterns ignore case and a +suffix.
never_reject:
  # Envelope senders, such as "*@example.org". Anyone can forge these.
  senders: []
  # Client addresses or networks, such as 192.0.2.0/24.
  clients: []
  # A list here replaces these two.
  recipients: ["postmaster@*", "abuse@*"]

# What `mailfilter log` shows and `mailfilter release` delivers.
journal:
  # How long entries and copies are kept. 0: nothing is kept of mail that passes, nor is it counted
  # whose mail each recipient takes.
  days: 30
  # Whole copies. doubtful: of rejected, flagged and (once a model can flag) unsure mail. Or all,
  # or none; without a copy, a rejected message cannot be released.
  copies: doubtful
  # For all copies. The oldest go first, but no rejected one under 7 days; 1 GB of the disk stays
  # free. A message whose copy cannot be kept is flagged instead of rejected.
  size: 2 GB

# True behind a content_filter, where a rejection would become a bounce. Nothing is rejected.
after_queue: false

# These clients get whatever trust the MTA gives our address, which usually includes relaying, and
# may use XCLIENT and XFORWARD. Any other is relayed only once the MTA has been told who it is.
trusted_peers: [127.0.0.0/8, "::1/128"]

# Load balancers. They must start each connection with a PROXY header, and nobody else may. The
# client is the address that they name.
balancers: []

# Tell the MTA who the client is with a PROXY v2 header; the MTA must expect one. If false, XCLIENT
# is used where the MTA offers it.
proxy_protocol: false

# The name in our greeting. null: this machine's host name.
hostname: null

# STARTTLS is offered when there is a certificate. Renewed files are picked up by themselves.
tls:
  # PEM, with the chain.
  certificate: null
  # PEM, without a passphrase. null: it is in the certificate's file.
  key: null

# How many of your own examples a stage needs.
stages:
  # With less ham than this, the shipped model only adds a probability. No spam is needed.
  learning: 25
  # With fewer of either label than this, nothing is rejected. CSV rows do not count.
  trained: 200

# False on a host that follows a copy of another's models/ folder. It learns nothing. (restart)
training: true

limits:
  # A larger message gets 552, unless after_queue is set. The MTA's own limit applies too.
  message_size: 50 MB
  # Further recipients of one message get 452, and the sender tries them later.
  recipients: 1000
  # Open connections in all. One more gets 421.
  connections: 2000
  # Open connections of one client outside trusted_peers (for IPv6, of one /64).
  connections_per_client: 50
  # A client that is silent for this long gets 421.
  idle_seconds: 300
  # What one archive may unpack to when it is learned.
  unpacked_size: 20 GB

# Processes that handle mail. auto: one for each core. (restart)
workers: auto

# host:port for the review page, such as 127.0.0.1:9726. `mailfilter web` prints a link that logs
# in. null: none.
web: null

# The page's address behind a reverse proxy, such as https://filter.example.org. null: none.
web_url: null

# host:port for /metrics and /health, such as 127.0.0.1:9725. null: none. (restart)
metrics: null
