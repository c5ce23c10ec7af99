# Run with `watchd policy test default`.
cases:
  - name: new steps are progress
    timeline:
      - {send: start}
      - {expect: starting, reason: first_window}
      - {send: tool, name: edit, args: "file {n}", result: ok, every: 1m, times: 30}
      - {expect: working, reason: progress, alerts: []}
    notices: []

  - name: a loop raises an alert at once, and is stuck after a window
    task: {window: 10m}
    timeline:
      - {send: tool, name: login, args: admin, result: denied, every: 30s, times: 8}
      - {expect: working, alerts: [repeating]}
      - {send: tool, name: login, args: admin, result: denied, every: 30s, times: 14}
      - {expect: stuck, reason: no_progress}
      - {send: tool, name: read, args: "page {n}", result: "text {n}", every: 10s, times: 4}
      - {expect: working, alerts: []}
    notices: [alert.repeating, run.stuck, incident.resolved]

  - name: exact repetition is a loop at the fourth step
    timeline:
      - {send: tool, name: status, args: build, result: queued, times: 3}
      - {expect: working, alerts: []}
      - {send: tool, name: status, args: build, result: queued}
      - {expect: working, alerts: [repeating]}
    notices: [alert.repeating]

  - name: polling during a wait is no loop
    timeline:
      - {send: wait, dependency: background, due: 30m}
      - {send: tool, name: status, args: build, result: queued, every: 1m, times: 20}
      - {send: resume}
      - {expect: working, alerts: []}
    notices: []

  - name: research without progress is uncertain
    task: {window: 5m, monotonic: false}
    timeline:
      - {send: start, pid: 1}
      - {send: progress, value: 1}
      - {after: 6m}
      - {expect: uncertain, reason: not_monotonic}
    notices: [run.uncertain]

  - name: a wait is healthy until it is due
    timeline:
      - {send: wait, dependency: approval, due: 30m}
      - {after: 29m}
      - {expect: waiting, reason: dependency}
      - {after: 2m}
      - {expect: uncertain, reason: dependency_overdue}
    notices: [run.waiting, incident.escalated]

  - name: a long tool is a wait until its timeout
    timeline:
      - {send: tool_start, call: c1, name: build}
      - {after: 20m}
      - {expect: waiting}
      - {after: 11m}
      - {expect: stuck, reason: tool_overdue}
    notices: [run.stuck]

  - name: a dead process is unreachable
    timeline:
      - {send: start, pid: 1}
      - {probes: {process: gone}}
      - {expect: unreachable, reason: down}
    notices: [run.unreachable]

  - name: a failing probe has a startup grace
    task: {startup: 5m, reachable: {command: [ping]}}
    timeline:
      - {probes: {reachable: false}}
      - {send: start}
      - {after: 4m}
      - {expect: starting, reason: startup_grace}
      - {after: 2m}
      - {expect: unreachable}
    notices: [run.unreachable]

  - name: a claim is complete only once the outcome passes
    task: {outcome: [{file: report.md}]}
    timeline:
      - {send: claim}
      - {expect: false_success, reason: outcome_failed}
      - {probes: {outcome: pass}}
      - {after: 15m}
      - {expect: complete, reason: outcome_passed}
    notices: [run.false_success, incident.resolved]

  - name: a check that cannot run is uncertain
    task: {outcome: [{file: report.md}]}
    timeline:
      - {probes: {outcome: error}}
      - {send: claim}
      - {expect: uncertain, reason: outcome_error}
    notices: [run.uncertain]

  - name: a claim with no outcome defined only ends
    timeline:
      - {send: claim}
      - {expect: ended, reason: no_outcome}
    notices: []

  - name: an end in error is failed
    timeline:
      - {send: end, status: error}
      - {expect: failed, reason: ended_in_error}
    notices: [run.failed]

  - name: silence alone is uncertain
    timeline:
      - {send: start}
      - {after: 16m}
      - {expect: uncertain, reason: reachability_unknown}
    notices: [run.uncertain]

  - name: spending raises alerts inside the window
    task: {budget_usd: 8}
    timeline:
      - {send: usage, cost_usd: 3, every: 10s, times: 3}
      - {expect: starting, alerts: [spend_without_progress, over_budget]}
    notices: [alert.spend_without_progress, alert.over_budget]

  - name: an idle service is healthy, and its death after a claim is unreachable
    task: {always_on: true, outcome: [{file: out.md}]}
    timeline:
      - {probes: {outcome: pass}}
      - {send: start, pid: 42}
      - {after: 1h}
      - {expect: ended, reason: idle}
      - {send: turn}
      - {send: claim}
      - {after: 2h}
      - {expect: working, reason: service_up, of: service}
      - {probes: {process: gone}}
      - {expect: starting, reason: service_restarting, of: service}
      - {after: 1m}
      - {expect: unreachable, reason: service_down, of: service}
      - {expect: complete}
      - {send: start, pid: 43}
      - {after: 1m}
      - {send: end}
      - {expect: ended, reason: service_stopped, of: service}
    notices: [run.unreachable, incident.resolved]
