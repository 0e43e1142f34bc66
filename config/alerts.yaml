# Prometheus alert rules. They assume that the scrape job is named mailfilter.
groups:
  - name: mailfilter
    rules:
      - alert: MailfilterDown
        expr: up{job="mailfilter"} == 0 or mailfilter_workers == 0
        for: 5m
        annotations:
          summary: mailfilter is not serving, so inbound mail is deferred
      - alert: MailfilterCannotReachMta
        expr: increase(mailfilter_upstream_errors_total[10m]) > 0
        for: 15m
        annotations:
          summary: senders get 4xx; the upstream_error log lines say why
      - alert: MailfilterCannotScore
        expr: increase(mailfilter_scoring_errors_total[1h]) > 0
        annotations:
          summary: mail passed as unsure because scoring failed
      - alert: MailfilterNeedsAttention
        expr: mailfilter_problem == 1 or increase(mailfilter_training_total{result="failed"}[1h]) > 0
        for: 10m
        annotations:
          summary: a reload, a drop or the journal failed; run `mailfilter status`
      - alert: MailfilterModelIsHeldBack
        expr: mailfilter_model_held_back > 0
        annotations:
          summary: the model would hit too much ham, so it does not act; run `mailfilter status`
      - alert: MailfilterModelIsOld
        expr: mailfilter_model_age_seconds > 90 * 86400
        annotations:
          summary: nothing has been learned for 90 days
