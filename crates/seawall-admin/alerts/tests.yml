# For `promtool test rules`. In each test, `maps` and `hosts` should fire, and the others should not.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: open too long
    interval: 1m
    input_series:
      - { series: 'seawall_state{downstream="maps",state="closed"}', values: "1 0x10" }
      - { series: 'seawall_override{downstream="maps",state="open"}', values: "0x11" }
      - { series: 'seawall_shadow{downstream="maps"}', values: "0x11" }
      - { series: 'seawall_state{downstream="brief",state="closed"}', values: "1 0 0 0 1 0 0 0 1 1 1" }
      - { series: 'seawall_state{downstream="forced",state="closed"}', values: "0x11" }
      - { series: 'seawall_override{downstream="forced",state="open"}', values: "1x11" }
      - { series: 'seawall_state{downstream="shadow",state="closed"}', values: "0x11" }
      - { series: 'seawall_shadow{downstream="shadow"}', values: "1x11" }
    alert_rule_test:
      - { alertname: SeawallOpenTooLong, eval_time: 5m, exp_alerts: [] }
      - alertname: SeawallOpenTooLong
        eval_time: 7m
        exp_alerts:
          - exp_labels: { downstream: maps, state: closed, severity: critical }
            exp_annotations: { summary: The breaker for maps has not closed for 5 minutes. }

  - name: flapping
    interval: 1m
    input_series:
      - { series: 'seawall_transitions_total{downstream="maps",to="closed"}', values: "0+1x15" }
      - { series: 'seawall_transitions_total{downstream="one_outage",to="open"}', values: "0+8x15" }
      - { series: 'seawall_transitions_total{downstream="one_outage",to="closed"}', values: "0x13 1 1" }
      - { series: 'seawall_transitions_total{downstream="hosts",to="closed"}', values: "0+9x15" }
      - { series: 'seawall_transitions_total{downstream="hosts",key="eu",to="closed"}', values: "0+1x15" }
      - { series: 'seawall_keys{downstream="hosts",state="closed"}', values: "5000x15" }
    alert_rule_test:
      - { alertname: SeawallFlapping, eval_time: 3m, exp_alerts: [] }
      - alertname: SeawallFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: { downstream: maps, to: closed, severity: warning }
            exp_annotations: { summary: The breaker for maps has opened and closed over 4 times in 15 minutes. }
          - exp_labels: { downstream: hosts, key: eu, to: closed, severity: warning }
            exp_annotations: { summary: The breaker for hosts has opened and closed over 4 times in 15 minutes. }

  - name: saturated
    interval: 1m
    input_series:
      - { series: 'seawall_calls_total{downstream="maps",outcome="success"}', values: "0+900x15" }
      - { series: 'seawall_rejections_total{downstream="maps",reason="full"}', values: "0+40x15" }
      - { series: 'seawall_rejections_total{downstream="maps",reason="queue_timeout"}', values: "0+40x15" }
      - { series: 'seawall_calls_total{downstream="busy",outcome="success"}', values: "0+900x15" }
      - { series: 'seawall_rejections_total{downstream="busy",reason="full"}', values: "0+10x15" }
      - { series: 'seawall_rejections_total{downstream="busy",reason="open"}', values: "0+500x15" }
    alert_rule_test:
      - { alertname: SeawallSaturated, eval_time: 3m, exp_alerts: [] }
      - alertname: SeawallSaturated
        eval_time: 10m
        exp_alerts:
          - exp_labels: { downstream: maps, severity: warning }
            exp_annotations: { summary: The limit for maps is turning away over 5% of its calls. }

  - name: abandoned
    interval: 1m
    input_series:
      - { series: 'seawall_calls_total{downstream="maps",outcome="cancelled"}', values: "0+95x15" }
      - { series: 'seawall_calls_total{downstream="maps",outcome="success"}', values: "0+5x15" }
      - { series: 'seawall_calls_total{downstream="search",outcome="cancelled"}', values: "0+80x15" }
      - { series: 'seawall_calls_total{downstream="search",outcome="success"}', values: "0+20x15" }
      - { series: 'seawall_calls_total{downstream="quiet",outcome="cancelled"}', values: "0+1x15" }
      - { series: 'seawall_calls_total{downstream="idle",outcome="cancelled"}', values: "0x15" }
    alert_rule_test:
      - { alertname: SeawallAbandoned, eval_time: 4m, exp_alerts: [] }
      - alertname: SeawallAbandoned
        eval_time: 10m
        exp_alerts:
          - exp_labels: { downstream: maps, severity: warning }
            exp_annotations: { summary: Callers give up on over 90% of the calls to maps. }

  - name: living on fallback
    interval: 1m
    input_series:
      - { series: 'seawall_calls_total{downstream="maps",key="eu",outcome="success"}', values: "0+10x20" }
      - { series: 'seawall_fallbacks_total{downstream="maps",outcome="answered"}', values: "0+90x20" }
      - { series: 'seawall_calls_total{downstream="hosts",key="eu",outcome="success"}', values: "0+10x20" }
      - { series: 'seawall_fallbacks_total{downstream="hosts",outcome="answered"}', values: "0+90x20" }
      - { series: 'seawall_keys{downstream="hosts",state="closed"}', values: "5000x20" }
      # This key is evicted after 9 minutes, and the downstream's own series takes over its count.
      - { series: 'seawall_calls_total{downstream="hosts",key="us",outcome="success"}', values: "90000x8 stale" }
      - { series: 'seawall_calls_total{downstream="hosts",outcome="success"}', values: "0x8 90000x11" }
      - { series: 'seawall_calls_total{downstream="tenants",key="a",outcome="success"}', values: "0+1x20" }
      - { series: 'seawall_calls_total{downstream="tenants",outcome="success"}', values: "0+900x20" }
      - { series: 'seawall_fallbacks_total{downstream="tenants",outcome="answered"}', values: "0+90x20" }
      - { series: 'seawall_calls_total{downstream="flaky",outcome="success"}', values: "0+80x20" }
      - { series: 'seawall_fallbacks_total{downstream="flaky",outcome="answered"}', values: "0+20x20" }
      - { series: 'seawall_calls_total{downstream="idle",outcome="success"}', values: "0x20" }
      - { series: 'seawall_fallbacks_total{downstream="idle",outcome="answered"}', values: "0x20" }
    alert_rule_test:
      - { alertname: SeawallLivingOnFallback, eval_time: 8m, exp_alerts: [] }
      - alertname: SeawallLivingOnFallback
        eval_time: 15m
        exp_alerts:
          - exp_labels: { downstream: maps, severity: warning }
            exp_annotations: { summary: Over half of the answers for maps come from its fallback. }
          - exp_labels: { downstream: hosts, severity: warning }
            exp_annotations: { summary: Over half of the answers for hosts come from its fallback. }

  - name: shedding
    interval: 1m
    input_series:
      - { series: 'seawall_inbound_requests_total{inbound="maps",priority="normal",outcome="shed"}', values: "0+10x15" }
      - { series: 'seawall_inbound_requests_total{inbound="maps",priority="normal",outcome="served"}', values: "0+90x15" }
      - { series: 'seawall_inbound_requests_total{inbound="maps",priority="low",outcome="shed"}', values: "0+900x15" }
      - { series: 'seawall_inbound_requests_total{inbound="maps",priority="critical",outcome="shed"}', values: "0+1x15" }
      - { series: 'seawall_inbound_requests_total{inbound="maps",priority="critical",outcome="served"}', values: "0+99x15" }
      - { series: 'seawall_inbound_requests_total{inbound="maps",priority="high",outcome="shed"}', values: "0x15" }
    alert_rule_test:
      - { alertname: SeawallShedding, eval_time: 4m, exp_alerts: [] }
      - alertname: SeawallShedding
        eval_time: 10m
        exp_alerts:
          - exp_labels: { inbound: maps, priority: normal, severity: warning }
            exp_annotations: { summary: maps is shedding over 5% of its requests of normal priority. }
