paths:
  /v1/tasks:
    get:
      operationId: listTasks
      summary: List tasks
      parameters:
        - {name: search, in: query, schema: {type: string}, description: "A part of the thread id."}
        - {name: status, in: query, schema: {type: string}, description: "A state, or a status of your own."}
        - {name: phase, in: query, schema: {type: string}, description: "The phase last entered."}
        - {name: agent, in: query, schema: {type: string}, description: "Only this agent's tasks."}
        - {name: blocked, in: query, schema: {type: boolean}, description: "Only tasks with a block."}
        - {name: stuck, in: query, schema: {type: string}, description: "Only running tasks silent this long, such as 15m."}
        - {name: since, in: query, schema: {type: string}, description: "Updated at or after this time or date."}
        - {name: until, in: query, schema: {type: string}, description: "Updated before this time, or by the end of this date."}
        - {name: sort, in: query, schema: {type: string, enum: [updated, started, cost]}, description: "The default is updated."}
        - {name: ascending, in: query, schema: {type: boolean}, description: "The default is descending."}
        - {name: limit, in: query, schema: {type: integer}, description: "50 by default, and 1,000 at most."}
        - {name: cursor, in: query, schema: {type: string}, description: "The previous page's next."}
      responses:
        "200": {$ref: "#/components/responses/Tasks"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    get:
      operationId: getTask
      summary: Read a task's journey
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/VisitLimit"}]
      responses:
        "200": {$ref: "#/components/responses/Journey"}
        default: {$ref: "#/components/responses/Error"}
  /api/task/{thread_id}:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    get:
      operationId: getTaskAlias
      summary: The same as GET /v1/tasks/{thread_id}
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/VisitLimit"}]
      responses:
        "200": {$ref: "#/components/responses/Journey"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/entries:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    post:
      operationId: recordEntry
      summary: Enter a phase
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
      responses:
        "200": {$ref: "#/components/responses/Committed"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/exits:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    post:
      operationId: recordExit
      summary: End or pause a visit
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Exit"}}}
      responses:
        "200": {$ref: "#/components/responses/Committed"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/close:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    post:
      operationId: closeTask
      summary: End a task
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Close"}}}
      responses:
        "200": {$ref: "#/components/responses/Committed"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/gaps:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    post:
      operationId: recordGap
      summary: Report events that were lost on their way here
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Loss"}}}
      responses:
        "200": {$ref: "#/components/responses/Committed"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/charges:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    post:
      operationId: recordCharge
      summary: Price and record a model call
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Charge"}}}
      responses:
        "200": {$ref: "#/components/responses/Receipt"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/reservations:
    parameters: [{$ref: "#/components/parameters/ThreadID"}]
    post:
      operationId: reserve
      summary: Reserve an estimate against the budget
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Estimate"}}}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tasks/{thread_id}/reservations/{id}:
    parameters: [{$ref: "#/components/parameters/ThreadID"}, {name: id, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: release
      summary: Give back a reservation whose call was not made
      responses:
        "200": {$ref: "#/components/responses/Committed"}
        default: {$ref: "#/components/responses/Error"}
  /v1/costs:
    get:
      operationId: getCosts
      summary: Sum the charges
      parameters:
        - {name: by, in: query, schema: {type: string, default: agent}, description: "agent, model, phase, day, or tag: and a tag's name."}
        - {name: agent, in: query, schema: {type: string}, description: "Only this agent's charges."}
        - {name: since, in: query, schema: {type: string, format: date}, description: "The first day, in UTC."}
        - {name: until, in: query, schema: {type: string, format: date}, description: "The last day."}
        - {name: limit, in: query, schema: {type: integer}, description: "All by default."}
      responses:
        "200": {$ref: "#/components/responses/Costs"}
        default: {$ref: "#/components/responses/Error"}
components:
  parameters:
    ThreadID: {name: thread_id, in: path, required: true, schema: {type: string}}
    After: {name: after, in: query, schema: {type: integer}, description: The previous page's next.}
    VisitLimit: {name: limit, in: query, schema: {type: integer, default: 10000, maximum: 10000}}
  responses:
    Committed:
      description: The event was taken. If it is not committed it is queued, so do not send it again.
      content: {application/json: {schema: {type: object, properties: {committed: {type: boolean}}}}}
    Receipt:
      description: What the charge came to.
      content:
        application/json:
          schema:
            type: object
            properties:
              cost_usd: {$ref: "#/components/schemas/Money"}
              price_source: {type: string}
              tokens: {$ref: "#/components/schemas/Tokens"}
              committed: {type: boolean}
    Grant:
      description: Whether the call may be made.
      content:
        application/json:
          schema:
            type: object
            required: [granted, id]
            properties:
              granted: {type: boolean}
              id: {type: string, description: Empty when nothing was reserved.}
              code: {type: string, enum: [over_budget, unpriced, unavailable]}
              reason: {type: string}
    Costs:
      description: A sum for each key, dearest first, or by day oldest first.
      content:
        application/json:
          schema:
            type: object
            properties:
              costs:
                type: array
                items:
                  type: object
                  properties:
                    key: {type: [string, "null"], description: Null for the charges that have none.}
                    cost_usd: {$ref: "#/components/schemas/Money"}
                    known_cost_usd: {type: number}
                    charges: {type: integer}
                    unpriced: {type: integer}
    Tasks:
      description: A page of tasks.
      content:
        application/json:
          schema:
            type: object
            properties:
              tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
              next: {type: [string, "null"]}
    Journey:
      description: The task and its visits, oldest first.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Task"
              - type: object
                properties:
                  transitions: {type: array, items: {$ref: "#/components/schemas/Visit"}}
                  decisions: {type: array, items: {$ref: "#/components/schemas/RecordedDecision"}}
                  charges: {type: array, items: {$ref: "#/components/schemas/RecordedCharge"}}
                  gaps:
                    type: array
                    items: {$ref: "#/components/schemas/Gap"}
                  next: {type: [integer, "null"]}
                  truncated: {type: boolean, description: "A page holds 10,000 visits or 8 MiB of notes. Its decisions or charges passed the same limits, and only the first are listed."}
  schemas:
    Money: {type: [number, "null"], description: "Dollars, or null when any charge has no price. known_cost_usd then sums the others, and unpriced counts those."}
    Tags: {type: object, additionalProperties: {type: string}, maxProperties: 16, description: An entry's tags pass to its task's later charges.}
    Loss:
      type: object
      required: [dropped]
      properties:
        dropped: {type: integer, minimum: 1}
        first_at: {type: string, format: date-time}
        last_at: {type: string, format: date-time}
    Tokens:
      type: object
      properties:
        input: {type: integer}
        cache_read: {type: integer}
        cache_write: {type: integer}
        cache_write_1h: {type: integer}
        output: {type: integer}
        reasoning: {type: integer}
    Entry:
      type: object
      required: [to_phase]
      properties:
        to_phase: {type: string}
        status: {type: string}
        note: {type: string}
        key: {type: string, description: Identifies the visit. A known key adds no row.}
        parent: {type: string, description: The key of the visit that this one runs inside.}
        step: {type: integer, description: "Shared by visits that run side by side. Without it, a branch that ends before its sibling starts is taken to come before it."}
        tags: {$ref: "#/components/schemas/Tags"}
        at: {type: string, format: date-time, description: "When it happened. The default, and the latest, is now."}
    Exit:
      type: object
      properties:
        key: {type: string}
        status: {type: string, description: WAITING pauses the visit.}
        note: {type: string}
        at: {type: string, format: date-time}
    Close:
      type: object
      properties:
        key: {type: string, description: "The visit that the task ends in. A failed task's default is the last visit that failed, or else the newest at work."}
        status: {type: string}
        note: {type: string}
        at: {type: string, format: date-time}
    Charge:
      type: object
      properties:
        cost_usd: {type: number, minimum: 0}
        provider: {type: string}
        model: {type: string}
        usage:
          type: object
          description: |
            The provider's own usage object. Its field names decide how it is read.

            | Shape | Known by | Cached tokens | Reasoning tokens |
            |---|---|---|---|
            | OpenAI Chat | prompt_tokens | Inside the input | Inside the output |
            | OpenAI Responses | input_tokens_details | Inside | Inside |
            | Anthropic | cache_read_input_tokens, cache_creation_input_tokens | Beside | Inside |
            | Gemini, in camel or snake case | promptTokenCount | Inside | Beside |
            | Bedrock Converse | inputTokens | Beside | Not reported |
            | Pydantic AI's RequestUsage | cache_read_tokens, details | Inside | Inside |
            | LangChain's usage_metadata | input_token_details | Inside | Inside |

            Tokens that are counted only in total_tokens are taken as reasoning. Anthropic's
            iterations add compactions, an advisor's calls and attempts that a fallback model took
            over, each at its own model's price, and its inference_geo of us adds a tenth. A write
            to OpenAI's cache for twelve hours costs twice cache_write, and is counted under
            cache_write_1h.
        service_tier: {type: string, description: "The tier that the reply names: batch, flex, priority, fast or ultrafast. The standard price holds where the tier has none, and the policy's prices.models hold at every tier."}
        id: {type: string, description: Makes the charge count once.}
        key: {type: string}
        reservation: {type: string}
        provisional: {type: boolean, description: The next charge with this id replaces it.}
        at: {type: string, format: date-time}
        tags: {$ref: "#/components/schemas/Tags"}
    Estimate:
      type: object
      properties:
        cost_usd: {type: number, minimum: 0}
        provider: {type: string}
        model: {type: string}
        input_tokens: {type: integer, minimum: 0}
        output_tokens: {type: integer, minimum: 0}
        text_bytes: {type: integer, description: The size of all that the model will read. The tokens are then estimated from it and the next two.}
        files: {type: integer}
        max_output_tokens: {type: integer, description: The default is 4096.}
        service_tier: {type: string, description: The tier that the request asks for.}
        tags: {$ref: "#/components/schemas/Tags"}
    Task:
      type: object
      properties:
        thread_id: {type: string}
        status: {type: string, description: "Your last status, or else the state in capitals."}
        state: {type: string, enum: [running, waiting, done, parked, failed]}
        phase: {type: string, description: The phase that it last entered or ended in.}
        agent: {type: [string, "null"]}
        note: {type: [string, "null"], description: Why it ended.}
        tags: {$ref: "#/components/schemas/Tags"}
        started_at: {type: string, format: date-time}
        updated_at: {type: string, format: date-time}
        visits: {type: integer}
        blocks: {type: integer}
        dropped: {type: integer}
        waited_ms: {type: number}
        cost_usd: {$ref: "#/components/schemas/Money"}
        known_cost_usd: {type: number}
        unpriced: {type: integer}
        tokens: {$ref: "#/components/schemas/Tokens"}
    Visit:
      type: object
      properties:
        transition_id: {type: integer}
        thread_id: {type: string}
        to_phase: {type: string}
        entered_at: {type: string, format: date-time}
        from_phase: {type: [string, "null"]}
        exited_at: {type: [string, "null"]}
        status: {type: [string, "null"]}
        note: {type: [string, "null"]}
        key: {type: [string, "null"]}
        parent: {type: [string, "null"]}
        waiting_since: {type: [string, "null"]}
        attempts: {type: integer}
        waited_ms: {type: number}
        cost_usd: {$ref: "#/components/schemas/Money"}
        known_cost_usd: {type: number}
        unpriced: {type: integer}
        tokens: {$ref: "#/components/schemas/Tokens"}
    Gap:
      type: object
      properties:
        gap_id: {type: integer}
        thread_id: {type: string}
        first_at: {type: string, format: date-time}
        last_at: {type: string, format: date-time}
        dropped: {type: integer}
    RecordedCharge:
      type: object
      properties:
        thread_id: {type: string}
        nano_usd: {type: [integer, "null"], description: The exact cost.}
        charge_id: {type: integer}
        transition_id: {type: integer}
        at: {type: string, format: date-time}
        id: {type: string}
        provider: {type: string}
        model: {type: string}
        price_source: {type: string}
        agent: {type: string}
        tags: {$ref: "#/components/schemas/Tags"}
        provisional: {type: boolean}
        cost_usd: {$ref: "#/components/schemas/Money"}
        tokens: {$ref: "#/components/schemas/Tokens"}
        usage: {type: object}
    RecordedDecision:
      type: object
      properties:
        decision_id: {type: integer}
        outcome: {type: string, description: What was done or in log mode would have been.}
        review: {type: string}
        answered_by: {type: string}
        thread_id: {type: string}
        key: {type: string}
        transition_id: {type: integer}
        tier: {type: integer}
        unread: {type: integer}
        at: {type: string, format: date-time}
        conversation_id: {type: string}
        cls: {type: string}
        boundary: {type: string}
        tool_call_id: {type: string}
        verdict: {type: string}
        category: {type: string}
        action: {type: string}
        mode: {type: string}
        cause: {type: string}
        hash: {type: string}
        reason: {type: string}
        agent: {type: string}
        policy_version: {type: string}
        excerpt: {type: string}
        rule: {type: string}
        probability: {type: number}
        elapsed_ms: {type: number}
        spans: {type: array, items: {type: array, items: {type: integer}}}
        read_before: {type: array, items: {type: string}, description: The boundaries that were read before a tool call.}
        steps: {$ref: "#/components/schemas/Steps"}
