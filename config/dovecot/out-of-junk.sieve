require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment"];

# Deleting spam does not make it ham, and neither does sorting it. Add your own language's names.
if environment :matches "imap.mailbox" ["*Trash*", "*Deleted*", "*Junk*", "*Spam*", "Bin", "*Papierkorb*", "*Corbeille*", "*Papelera*"] {
  stop;
}
pipe :copy "teach" ["ham"];
