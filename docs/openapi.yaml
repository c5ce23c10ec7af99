openapi: 3.1.0
info: {title: watchd, version: "1", description: See reference/api.md for tokens and errors.}
servers: [{url: "http://127.0.0.1:7318"}]
security: [{token: []}]

paths:
  /v1/events:
    post:
      summary: Adds watchd's own events.
      description: If one is invalid, none is stored.
      externalDocs: {description: events, url: reference/events.md}
      parameters:
        - {name: wait, in: query, schema: {type: number}, description: The most seconds that the reply may wait for a nudge.}
        - {name: nudges, in: query, schema: {type: boolean, default: true}, description: "With `false`, the reply takes no nudge, and leaves it for a later request."}
        - {name: stoppable, in: query, schema: {type: boolean, default: false}, description: "The sender will stop the runs that it starts here, if a reply lists them under `stop`."}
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
      summary: Takes OTLP over HTTP.
      externalDocs: {description: OpenTelemetry, url: guides/opentelemetry.md}
      requestBody: {content: {application/x-protobuf: {}, application/json: {}}}
      responses: {"200": {description: "Committed, perhaps with partial success."}, default: {description: An OTLP status.}}
  /v1/metrics: *otlp
  /v1/logs: *otlp
  /v1/graph-tool-call/traces:
    post:
      summary: Takes a `trace.json` of graph-tool-call.
      externalDocs: {description: OpenTelemetry, url: guides/opentelemetry.md}
      requestBody: {content: {application/json: {schema: {type: object, required: [schema_version, trace_id]}}}}
      responses: {"200": {description: Committed.}, default: *error}
  /v1/claude-code/hooks: &hooks
    post:
      summary: Takes the payload of one of that program's hooks.
      externalDocs: {description: coding agents, url: reference/coding-agents.md}
      requestBody: {content: {application/json: {schema: {type: object, required: [session_id, hook_event_name]}}}}
      responses: {"200": {description: "The hook's answer, or nothing."}, default: *error}
  /v1/codex/hooks: *hooks
  /v1/gemini/hooks: *hooks

  /v1/can-check:
    post:
      summary: Tells `watchd run` whether a task can be checked on this host.
      description: &private It is not for other programs.
      responses: &an-answer {"200": {description: The answer.}, default: *error}
  /v1/verdict:
    get: {summary: Tells `watchd run` on this host how its run stands., description: *private, responses: *an-answer}
  /v1/worker/hello:
    post:
      summary: Takes a worker's tasks.
      description: *private
      externalDocs: {description: workers, url: reference/workers.md}
      parameters: &format
        - name: X-Watchd-Format
          in: header
          required: true
          schema: {type: string, const: "1"}
          description: A header that names the format of the worker's messages.
      responses: &to-a-worker
        "200": {description: Committed.}
        "409": {description: The worker must say hello first.}
        default: *error
  /v1/worker/report:
    post: {summary: Takes a worker's evidence and results., description: *private, parameters: *format, responses: *to-a-worker}
  /v1/worker/poll:
    post: {summary: Gives a worker its orders., description: *private, parameters: *format, responses: *to-a-worker}

  /v1/runs:
    get:
      summary: Lists runs, in the order of their ids.
      parameters:
        - {name: state, in: query, schema: *text, description: "Only runs in these states, separated by commas."}
        - &task {name: task, in: query, schema: *text, description: Only this task.}
        - &since {name: since, in: query, schema: *text, description: "The start of the period: a duration back from now, a date or a time."}
        - &until {name: until, in: query, schema: *text, description: "The end of the period, in the same forms."}
        - {name: closed, in: query, schema: {type: boolean, default: false}, description: "With `true`, the closed runs in place of the open ones."}
        - &limit {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1}, description: "The most rows to return, up to 1,000."}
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
      - &prefix {name: prefix, in: query, schema: {type: boolean, default: false}, description: "With `true`, the beginning of a run's id is enough. If several runs fit, the reply is 404 and lists some."}
    get:
      summary: Returns one run, with its `history`, its `incidents` and the `results` of its last 1,000 turns.
      externalDocs: {description: states, url: reference/states.md}
      parameters: [{name: traces, in: query, schema: {type: boolean, default: false}, description: "With `true`, the reply also has a trace of each decision."}]
      responses: &a-run
        "200": {description: The run., content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}}
        default: *error
  /v1/runs/{run}/close:
    parameters: [*run, *prefix]
    post: {summary: "Stops watching a run, and stops any action that is running for it.", responses: *a-run}
  /v1/runs/{run}/reopen:
    parameters: [*run, *prefix]
    post:
      summary: Watches a run again that an operator closed.
      description: An open run stays as it is. The reply is 409 if no operator closed the run, or if it would close again at once.
      externalDocs: {description: recovery, url: reference/recovery.md}
      responses: *a-run
  /v1/incidents:
    get:
      summary: Lists incidents, the latest first.
      parameters:
        - {name: closed, in: query, schema: {type: boolean}, description: "Only closed incidents, or with `false` only open ones. Without it, you get both."}
        - *task
        - *since
        - *until
        - *limit
        - *cursor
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
      summary: Acknowledges an incident, which stops its reminders, and returns it.
      description: The first operator to do so keeps it. The reply is 409 if it has closed.
      externalDocs: {description: notices, url: guides/notices.md}
      responses:
        "200":
          description: The incident, with whoever acknowledged it first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Incident"}}}
        default: *error
  /v1/report:
    get:
      summary: Adds up the finished turns, by task and by day.
      description: The period is the last 7 days by default, and at most 1,000 days.
      externalDocs: {description: cost, url: guides/cost.md}
      parameters:
        - *since
        - *until
        - {name: timezone, in: query, schema: {type: string, default: UTC}, description: The time zone of days and dates.}
        - *task
        - {name: check_task, in: query, schema: {type: boolean, default: false}, description: "With `true`, a `task` that is neither configured nor in any result gets 400."}
      responses:
        "200": {description: The report., content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}}
        default: *error
  /v1/approvals:
    get:
      summary: Lists approvals, the latest first.
      parameters:
        - {name: status, in: query, schema: &status {enum: [pending, approved, denied, expired, void]}, description: Only approvals with this status.}
        - *limit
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
      summary: 'Decides an approval, with `{"decision": "approve"}` or `"deny"`.'
      description: >-
        The token in that approval's notice works too. The reply is 409 if the approval is no longer pending.
        Its `held` says why an approved action cannot start yet, or is null.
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
      summary: Returns the counts of runs, pending approvals, what blocks actions, workers, and failing channels and sources.
      responses: &a-status
        "200": {description: The status., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *error
  /v1/pause:
    post:
      summary: Stops watchd from starting any action.
      description: The body may give a `reason`.
      requestBody: {content: {application/json: {schema: {type: object, properties: {reason: *maybe}}}}}
      responses: *a-status
    delete: {summary: Lets watchd start actions again., responses: *a-status}
  /v1/silences:
    post:
      summary: Silences a task or a run.
      description: The body gives `task` or `run`, `duration` or `until`, and `reason`.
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
    delete: {summary: Ends a silence., responses: *a-silence}

  /healthz:
    get: {summary: Answers 200 while the process lives., security: [], responses: {"200": {description: It lives.}}}
  /readyz:
    get:
      summary: Answers 200 while runs are being judged and stored, and otherwise 503.
      externalDocs: {description: running it as a service, url: operating/service.md}
      security: []
      responses: {"200": {description: They are.}, "503": {description: They are not.}}
  /metrics:
    get: {summary: "Returns watchd's own metrics, for Prometheus.", security: [], responses: {"200": {description: The text format.}}}
  /metrics/tasks:
    get: {summary: "Returns the metrics of each task, for Prometheus.", responses: {"200": {description: The text format.}, default: *error}}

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
        window: {type: object, description: See reference/policies.md for its fields.}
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
        why_no_task:
          type: [string, "null"]
          description: For a run with no task, the reason in words. Only in the reply about a single run.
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
