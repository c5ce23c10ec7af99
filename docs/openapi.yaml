openapi: 3.1.0
info: {title: watchd, version: "1", description: See api.md for tokens and errors.}
servers: [{url: "http://127.0.0.1:7318"}]
security: [{token: []}]

paths:
  /v1/events:
    post:
      summary: Add native events. All are stored, or none.
      parameters:
        - {name: wait, in: query, schema: {type: number}, description: The most seconds to hold the reply for a nudge.}
        - {name: nudges, in: query, schema: {type: boolean, default: true}, description: False collects none.}
        - {name: stoppable, in: query, schema: {type: boolean}, description: "The sender obeys `stop`, for the runs that it starts here."}
      requestBody:
        content:
          application/json:
            schema:
              anyOf: [{$ref: "#/components/schemas/Event"}, {type: array, items: {$ref: "#/components/schemas/Event"}}]
          application/x-ndjson: {schema: {type: string}}
      responses:
        "200":
          description: Committed.
          content:
            application/json:
              schema:
                type: object
                required: [accepted, nudges]
                properties:
                  accepted: {type: integer, description: How many were new.}
                  hold: {type: boolean}
                  stop: {type: array, items: {type: string}, description: The runs that are past their cap.}
                  nudges:
                    type: array
                    items:
                      type: object
                      required: [run, text]
                      properties: {run: &text {type: string}, text: *text, interrupt: {type: boolean}}
        default: &error {$ref: "#/components/responses/Error"}
  /v1/traces: &otlp
    post:
      summary: OTLP/HTTP, as its specification defines it.
      requestBody: {content: {application/x-protobuf: {}, application/json: {}}}
      responses: {"200": {description: "Committed, perhaps with partial success."}, default: {description: An OTLP status.}}
  /v1/metrics: *otlp
  /v1/logs: *otlp
  /v1/graph-tool-call/traces:
    post:
      summary: A graph-tool-call trace.json.
      requestBody: {content: {application/json: {schema: {type: object, required: [schema_version, trace_id]}}}}
      responses: {"200": {description: Committed.}, default: *error}
  /v1/claude-code/hooks: &hooks
    post:
      summary: The payload of one of that program's hooks.
      requestBody: {content: {application/json: {schema: {type: object, required: [session_id, hook_event_name]}}}}
      responses: {"200": {description: "The hook's answer, or nothing."}, default: *error}
  /v1/codex/hooks: *hooks
  /v1/gemini/hooks: *hooks

  /v1/can-check:
    post: &for-watchd-run
      summary: For `watchd run` alone. Its bodies may change.
      responses: {"200": {description: The answer.}, default: *error}
  /v1/verdict:
    get: *for-watchd-run
  /v1/worker/hello: &for-workers
    post:
      summary: For workers alone, with a token from `auth.workers`. watchd/wire.py defines the bodies.
      parameters: [{name: X-Watchd-Format, in: header, required: true, schema: {const: "1"}}]
      responses:
        "200": {description: Committed.}
        "409": {description: The worker must say hello first.}
        default: *error
  /v1/worker/report: *for-workers
  /v1/worker/poll: *for-workers

  /v1/runs:
    get:
      summary: List runs, by id. `since` and `until` apply to `started_at`.
      parameters:
        - {name: state, in: query, schema: *text, description: "States, separated by commas."}
        - &task {name: task, in: query, schema: *text}
        - &since {name: since, in: query, schema: *text, description: "A duration back from now, a date or a time."}
        - &until {name: until, in: query, schema: *text, description: "The same. A time is left out, and a date taken in."}
        - {name: closed, in: query, schema: {type: boolean, default: false}}
        - &limit {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1}}
        - &cursor {name: cursor, in: query, schema: *text, description: The previous page's `next`.}
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [runs, next]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
                  next: &maybe {type: [string, "null"]}
        default: *error
  /v1/runs/{run}:
    parameters:
      - &run {name: run, in: path, required: true, schema: *text}
      - &prefix {name: prefix, in: query, schema: {type: boolean}, description: The beginning of the run's id will do.}
    get:
      summary: One run, with its history and incidents.
      parameters: [{name: traces, in: query, schema: {type: boolean}, description: Adds its decision traces.}]
      responses: &a-run
        "200": {description: The run., content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
        default: *error
  /v1/runs/{run}/close:
    parameters: [*run, *prefix]
    post: {summary: Stop watching a run., responses: *a-run}
  /v1/runs/{run}/reopen:
    parameters: [*run, *prefix]
    post: {summary: Watch a run again that an operator closed., responses: *a-run}
  /v1/incidents:
    get:
      summary: The latest incidents. `since` and `until` apply to `opened_at`.
      parameters: [{name: closed, in: query, schema: {type: boolean}}, *task, *since, *until, *limit, *cursor]
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [incidents, next]
                properties:
                  incidents: &incidents {type: array, items: {$ref: "#/components/schemas/Incident"}}
                  next: *maybe
        default: *error
  /v1/incidents/{id}/ack:
    parameters: [{name: id, in: path, required: true, schema: *text}]
    post:
      summary: Acknowledge an open incident, which stops its reminders.
      responses:
        "200":
          description: The incident, with whoever acknowledged it first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Incident"}}}
        default: *error
  /v1/report:
    get:
      summary: Finished turns, by task and by day. The period is at most 1,000 days, and by default the last 7.
      parameters:
        - *since
        - *until
        - {name: timezone, in: query, schema: {type: string, default: UTC}}
        - *task
        - {name: check_task, in: query, schema: {type: boolean, default: false}, description: An unknown task gets 400.}
      responses:
        "200": {description: The report., content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: *error
  /v1/approvals:
    get:
      summary: The latest approvals.
      parameters: [{name: status, in: query, schema: &status {enum: [pending, approved, denied, expired, void]}}, *limit]
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [approvals]
                properties: {approvals: &approvals {type: array, items: {$ref: "#/components/schemas/Approval"}}}
        default: *error
  /v1/approvals/{id}:
    parameters: [&id {name: id, in: path, required: true, schema: *text}]
    post:
      summary: Decide, with an operator's token or the approval's own. 409 if it is no longer pending.
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [decision], properties: {decision: {enum: [approve, deny]}}}
      responses:
        "200":
          description: Decided. `held` says why an approved action cannot start yet.
          content:
            application/json:
              schema: {allOf: [{$ref: "#/components/schemas/Approval"}, {properties: {held: *maybe}}]}
        default: *error
  /v1/status:
    get:
      summary: Everything but the runs themselves.
      responses: &a-status
        "200": {description: The status., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *error
  /v1/pause:
    post:
      summary: Start no action.
      requestBody: {content: {application/json: {schema: {type: object, properties: {reason: *maybe}}}}}
      responses: *a-status
    delete: {summary: Allow actions again., responses: *a-status}
  /v1/silences:
    post:
      summary: Silence a task or a run, for a duration or until a time.
      parameters: [*prefix]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [reason]
              properties: {task: *maybe, run: *maybe, duration: *maybe, until: *maybe, reason: *text}
      responses: &a-silence
        "200": {description: The silence., content: {application/json: {schema: {$ref: "#/components/schemas/Silence"}}}}
        default: *error
  /v1/silences/{id}:
    parameters: [*id]
    delete: {summary: End a silence., responses: *a-silence}

  /healthz:
    get: {summary: The process answers., security: [], responses: {"200": {description: It does.}}}
  /readyz:
    get:
      summary: Runs are being judged and committed.
      security: []
      responses: {"200": {description: They are.}, "503": {description: They are not.}}
  /metrics:
    get: {summary: Prometheus metrics., security: [], responses: {"200": {description: The text format.}}}
  /metrics/tasks:
    get: {summary: Prometheus metrics of each task., responses: {"200": {description: The text format.}, default: *error}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Error:
      description: Nothing was changed.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: *text, position: {type: integer}, field: *maybe}}
  schemas:
    Event:
      type: object
      required: [run, kind]
      properties:
        run: &name {type: string, maxLength: 200}
        kind: {enum: [start, turn, heartbeat, tool_start, tool, usage, progress, wait, resume, claim, idle, end]}
        task: *name
        at: {type: [string, number]}
        id: *name
        retry_of: *name
        workdir: *text
        pid: &count {type: integer}
        host: *name
        branch: *name
        labels: &texts-by-name {type: object, additionalProperties: *text}
        new_turn: {type: boolean}
        agent: *name
        call: *name
        name: *text
        args: {}
        result: {}
        ok: &flag {type: boolean}
        model: *text
        input_tokens: *count
        output_tokens: *count
        cost_usd: {type: number}
        value: {type: number}
        reason: *text
        dependency: {enum: [approval, input, external, tool, background, rate_limit]}
        owner: *text
        due: {type: [string, number]}
        status: {enum: [ok, error, cancelled]}
    Run:
      type: object
      required: [run, task, runtime, state, reasons, alerts, confidence, window, incident, totals, versions]
      properties:
        run: *text
        task: *maybe
        name: *text
        host: *maybe
        folder: *maybe
        branch: *maybe
        labels: *texts-by-name
        worker: *maybe
        runtime: *text
        started_at: &time {type: string, format: date-time}
        updated_at: *time
        turn: {type: integer}
        closed: *flag
        closed_by: *maybe
        state: &state
          enum: [starting, working, waiting, stuck, unreachable, false_success, failed, complete, ended, uncertain]
        state_since: *time
        reasons: &texts {type: array, items: *text}
        alerts: *texts
        confidence: {enum: [high, low]}
        summary: *text
        window: {type: object, description: See policies.md for its fields.}
        incident: {anyOf: [{$ref: "#/components/schemas/Incident"}, {type: "null"}]}
        retry_of: *maybe
        evidence: *texts
        stages: {type: array, items: {type: object}}
        totals:
          type: object
          properties:
            tool_calls: *count
            model_calls: *count
            input_tokens: {type: [integer, "null"]}
            output_tokens: {type: [integer, "null"]}
            cost_usd: {type: [number, "null"]}
            cost_estimated: *flag
            unpriced_calls: *count
            unpriced_model: *maybe
        versions: *texts-by-name
        history:
          type: array
          items: {type: object, properties: {at: *time, state: *state, reasons: *texts, alerts: *texts, summary: *text}}
        results:
          type: array
          description: One for each finished turn, oldest first. Only in the reply about a single run.
          items:
            type: object
            properties:
              run: *text
              task: *maybe
              host: *maybe
              runtime: *text
              began_at: *time
              ended_at: *time
              state: *state
              reason: *text
              summary: *text
              cost_usd: {type: [number, "null"]}
              cost_estimated: *flag
              unpriced_calls: *count
              actions: *texts
              recovered: *count
        incidents: *incidents
    Incident:
      type: object
      properties:
        id: *text
        run: *text
        name: {type: string, description: Its run's. Only in /v1/incidents.}
        task: {type: [string, "null"], description: Only in /v1/incidents.}
        cause: {anyOf: [*state, {const: repeating}]}
        opened_at: *time
        closed_at: *maybe
        resolution: {enum: [resolved, replaced, superseded, ended, expired, closed, null]}
        decision: *maybe
        escalated: *maybe
        acknowledged_by: *maybe
        acknowledged_at: *maybe
        approval: {anyOf: [{$ref: "#/components/schemas/Approval"}, {type: "null"}]}
        action:
          type: [object, "null"]
          properties:
            kind: &kind {enum: [nudge, interrupt, resume, command, http]}
            action: *text
            started_at: *time
            ended_at: *maybe
            result: {enum: [sent, seen, running, done, failed, stopped, not_started, unknown]}
            detail: *maybe
            undo: {type: [object, "null"]}
        trail: {type: array, items: {type: object, properties: {at: *time, stage: *text, code: *text, text: *text}}}
    Approval:
      type: object
      properties:
        id: *text
        status: *status
        incident: *text
        run: *text
        task: *maybe
        name: *text
        host: *maybe
        folder: *maybe
        directory: {type: [string, "null"], description: "Only in /v1/approvals and /v1/status, and null for a viewer."}
        cause: *state
        kind: *kind
        action: *text
        evidence: *text
        requested_at: *time
        expires_at: *time
        decided_by: *maybe
        decided_at: *maybe
    Figures:
      type: object
      properties:
        turns: *count
        complete: *count
        false_success: *count
        failed: *count
        unverified: *count
        actions: *count
        recovered: *count
        cost_usd: {type: [number, "null"]}
        wasted_usd: {type: [number, "null"]}
        cost_estimated: *flag
        unknown_cost: *count
    Report:
      type: object
      required: [since, until, timezone, total, days, tasks, costliest_failures]
      properties:
        since: *time
        until: *time
        timezone: *text
        total: {$ref: "#/components/schemas/Figures"}
        days: {type: array, items: {$ref: "#/components/schemas/Figures", properties: {day: {type: string, format: date}}}}
        tasks: {type: array, items: {$ref: "#/components/schemas/Figures", properties: {task: *maybe}}}
        costliest_failures:
          type: array
          maxItems: 5
          items:
            type: object
            properties:
              run: *text
              task: *maybe
              ended_at: *time
              state: *state
              summary: *text
              cost_usd: {type: number}
              cost_estimated: *flag
              unpriced_calls: *count
    Silence:
      type: object
      properties: {id: *text, task: *maybe, run: *maybe, name: *maybe, until: *time, reason: *text, by: *text}
    Status:
      type: object
      properties:
        states: &counts {type: object, additionalProperties: *count}
        approvals: *approvals
        paused: {type: [object, "null"], properties: {at: *time, reason: *maybe, by: *text}}
        braked: *flag
        silences: {type: array, items: {$ref: "#/components/schemas/Silence"}}
        channel_warnings: *texts
        undelivered:
          type: array
          items: {type: object, properties: {owner: *text, channel: *count, retrying: *count, given_up: *count, error: *text}}
        source_errors: *texts-by-name
        workers:
          type: array
          items:
            type: object
            properties:
              name: {type: string, description: Its token's.}
              host: *text
              version: *text
              state: {enum: [up, away, gone]}
              last_heard: *time
              runs: *count
              single_run: {type: boolean, description: It is a `watchd run`.}
        nodes:
          description: Only on PostgreSQL.
          type: object
          additionalProperties: {type: object, properties: {state: {enum: [up, stopped, gone]}, seen_at: *time}}
        reload_error: *maybe
        events: *counts
        skipped: *counts
