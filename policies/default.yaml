# The first rule that holds gives the verdict. `when` is CEL over the fields of a window.
name: default
version: 2

rules:
  # 1. A cap has stopped the run, or watchd cannot see it.
  - when: "ended == 'error' && end_reason == 'cap_reached'"
    state: failed
    reason: cap_reached
    summary: "It reached its cap, and was stopped."
  - when: "worker_gone && !idle && ended != 'cancelled' && (!finished || outcome == 'pending' || !settled)"
    state: uncertain
    reason: worker_gone
    summary: "Its worker has lost contact with the daemon."
  - when: "differing_check != null && !idle && ended != 'cancelled'"
    state: uncertain
    reason: checks_differ
    summary: "The daemon's config and its worker's define the task's `{differing_check}` differently. Make them equal, or remove one."
  - when: "node_gone && !idle && ended != 'cancelled' && (!finished || outcome == 'pending' || !settled)"
    state: uncertain
    reason: node_gone
    summary: "The only node that can watch it is gone."
  - when: "!finished && source_error != null && (dependency == null || dependency.kind == 'tool' || dependency.overdue)"
    state: uncertain
    reason: source_unreadable
    summary: "Its evidence cannot be read: {source_error}."

  # The record of an `always_on` task as a whole.
  - when: "service == 'down'"
    state: unreachable
    reason: service_down
    summary: "It should always be on, but {down}."
  - when: "service == 'restarting'"
    state: starting
    reason: service_restarting
    summary: "The service went down, and may be restarting."
  - when: "service == 'up'"
    state: working
    reason: service_up
    summary: "The service is up."
  - when: "service == 'stopped'"
    state: ended
    reason: service_stopped
    summary: "The service was stopped on purpose, or by its cap."
  - when: "service == 'unseen'"
    state: starting
    reason: service_unseen
    summary: "The service has not been seen running here yet."
  - when: "service == 'silent'"
    state: waiting
    reason: service_silent
    summary: "Nothing heard for {contact_age}, so the service may be idle or dead. Set `heartbeat` or `reachable`."
  - when: "service == 'unknown'"
    state: uncertain
    reason: service_probe_error
    summary: "Its `reachable` probe cannot run, so the service may be dead. `watchd check --live` says why."

  # 2. The run is down.
  - when: "!finished && reachability == 'down' && in_startup && !process_died"
    state: starting
    reason: startup_grace
    summary: "It does not answer yet, but may still be starting."
  - when: "!finished && reachability == 'down' && progress_since_down"
    state: uncertain
    reason: progress_while_down
    summary: "Progress goes on although {down}. Check what is still working."
  - when: "!finished && reachability == 'down' && missed"
    state: unreachable
    reason: never_started
    summary: "It was scheduled, and has not started in time.{unseen}"
  - when: "!finished && reachability == 'down'"
    state: unreachable
    reason: down
    summary: "It has not finished, and {down}."

  # 3. The run depends on something.
  - when: "dependency != null && !dependency.overdue"
    state: waiting
    reason: dependency
    summary: "Waiting for {awaited}."
  - when: "dependency != null && dependency.kind == 'tool' && monotonic"
    state: stuck
    reason: tool_overdue
    summary: "It has waited {waited} for {awaited}."
  - when: "dependency != null"
    state: uncertain
    reason: dependency_overdue
    summary: "It has waited {waited} for {awaited}, which is past due."
    escalate: true

  # 4. The run has stopped.
  - when: "missed && ended == 'cancelled'"
    state: ended
    reason: next_run_began
    summary: "It never started, but the task's next run has."
  - when: "idle"
    state: ended
    reason: idle
    summary: "It is idle, with no turn under way."
  - when: "ended == 'cancelled'"
    state: ended
    reason: cancelled
    summary: "It was cancelled{end_reason}."
  - when: "claimed && outcome == 'undefined'"
    state: ended
    reason: no_outcome
    summary: "It says that it is done. No outcome is defined, so that is unverified."
  - when: "(claimed || retried) && outcome == 'pass'"
    state: complete
    reason: outcome_passed
    summary: "The outcome check passed."
  - when: "ended == 'error' && outcome == 'pass'"
    state: uncertain
    reason: error_with_outcome
    summary: "It ended in error{end_reason}, yet the outcome check passes. Check that the result is whole."
  # Before `failed`, so that work which did get done is never retried.
  - when: "(claimed || (ended == 'error' && !retried)) && (outcome == 'pending' || !settled)"
    state: working
    reason: verifying
    summary: "It has stopped, and its outcome is being checked."
  - when: "ended == 'error'"
    state: failed
    reason: ended_in_error
    summary: "It ended in error{end_reason}."
  - when: "claimed && outcome == 'fail' && maybe_paused"
    state: uncertain
    reason: done_or_paused
    summary: "It has stopped, and {missing}. Its framework looks the same when it pauses for approval: declare waits."
  - when: "claimed && outcome == 'fail'"
    state: false_success
    reason: outcome_failed
    summary: "It says that it is done, but {missing}."
  - when: "claimed"
    state: uncertain
    reason: outcome_error
    summary: "It says that it is done, but that could not be checked: {missing}."

  # 5. The run is under way.
  - when: "reachability == 'up' && progress_delta != null && progress_delta > 0"
    state: working
    reason: progress
    summary: "Its progress rose by {delta} in the last {window}."
  - when: "age_s < window_s"
    state: starting
    reason: first_window
    summary: "It has worked for {age}, which is too soon to judge its progress."
  - when: "reachability == 'up' && progress_delta != null && !monotonic"
    state: uncertain
    reason: not_monotonic
    summary: "No progress for {since_progress}, which may be normal for this task.{repeating}"
  - when: "reachability == 'up' && progress_delta != null"
    state: stuck
    reason: no_progress
    summary: "No progress for {since_progress}.{repeating}"

  # 6. Evidence is missing.
  - when: "reachability != 'up'"
    state: uncertain
    reason: reachability_unknown
    summary: "Nothing heard for {contact_age}, so it may be busy or dead. Send heartbeats or a pid, or set `reachable`."
  - when: "progress_error != null"
    state: uncertain
    reason: progress_error
    summary: "Its progress cannot be read: {progress_error}."
  - when: "true"
    state: uncertain
    reason: progress_unknown
    summary: "It is alive, but nothing shows its progress. Send tool or progress events, or set `progress`."

alerts:
  - when: "repeating && !finished && (dependency == null || dependency.kind == 'tool')"
    alert: repeating
    summary: "It is repeating {step}."
  - when: "!finished && idle_cost_usd != null && idle_cost_usd > max_idle_cost_usd"
    alert: spend_without_progress
    summary: "It has spent {idle_cost} since its last progress."
  - when: "budget_usd != null && turn_cost_usd != null && turn_cost_usd > budget_usd"
    alert: over_budget
    summary: "It has spent {turn_cost} of a budget of {budget}."

loop:
  memory: 40
  recent: 10
  repeats: 7
  same_error: 10
  failures: 12
  short_loops: true
