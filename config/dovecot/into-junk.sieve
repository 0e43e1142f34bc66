require ["vnd.dovecot.pipe", "copy"];

pipe :copy "teach" ["spam"];
