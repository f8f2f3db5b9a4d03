# Prometheus alert rules for Seawall's metrics. Each fires for one instance's inbound, downstream or key.
groups:
  - name: seawall
    rules:
      # An outage goes back and forth between open and half-open, so this asks that it was never closed.
      - alert: SeawallOpenTooLong
        expr: |
          seawall_state{state="closed"} == 0
          unless ignoring (state) seawall_override{state="open"} == 1
          unless ignoring (state) seawall_shadow == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The breaker for {{ $labels.downstream }} has not closed for 5 minutes."

      # Failed trials reopen a breaker all through one outage, so this counts closings. A keyed
      # downstream's own series adds up many breakers, and a key that flaps gets a series of its own.
      - alert: SeawallFlapping
        expr: |
          increase(seawall_transitions_total{to="closed"}[15m]) > 4
          unless ignoring (to, state) seawall_keys{state="closed"}
        labels:
          severity: warning
        annotations:
          summary: "The breaker for {{ $labels.downstream }} has opened and closed over 4 times in 15 minutes."

      - alert: SeawallSaturated
        expr: |
          sum without (reason) (rate(seawall_rejections_total{reason=~"full|queue_timeout"}[5m]))
          /
          (
            sum without (outcome) (rate(seawall_calls_total[5m]))
            + sum without (reason) (rate(seawall_rejections_total[5m]))
          ) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The limit for {{ $labels.downstream }} is turning away over 5% of its calls."

      # Callers who leave before a call is overdue cannot open its breaker, so a hang may show only here.
      - alert: SeawallAbandoned
        expr: |
          sum without (outcome) (rate(seawall_calls_total{outcome="cancelled"}[5m]))
          / sum without (outcome) (rate(seawall_calls_total[5m])) > 0.9
          and sum without (outcome) (increase(seawall_calls_total[5m])) >= 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Callers give up on over 90% of the calls to {{ $labels.downstream }}."

      # Users see answers, so nothing else may show that the dependency is gone. Counts move from
      # a key's series to the downstream's when the key goes, so this takes the rate of their sum.
      - alert: SeawallLivingOnFallback
        expr: |
          rate((sum without (outcome, key) (seawall_fallbacks_total{outcome="answered"}))[5m:30s])
          /
          (
            rate((sum without (outcome, key) (seawall_calls_total{outcome="success"}))[5m:30s])
            + rate((sum without (outcome, key) (seawall_fallbacks_total))[5m:30s])
          ) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over half of the answers for {{ $labels.downstream }} come from its fallback."

      # Low priority is there to be shed, so it is left out.
      - alert: SeawallShedding
        expr: |
          sum without (outcome) (rate(seawall_inbound_requests_total{outcome="shed",priority!="low"}[5m]))
          / sum without (outcome) (rate(seawall_inbound_requests_total[5m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.inbound }} is shedding over 5% of its requests of {{ $labels.priority }} priority."
