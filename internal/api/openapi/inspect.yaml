paths:
  /v1/inspect:
    post:
      operationId: inspect
      summary: Screen one payload
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/InspectRequest"}}}
      responses:
        "200":
          description: The decision, whether it passes or blocks.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations/{id}:
    parameters: [{$ref: "#/components/parameters/ConversationID"}]
    get:
      operationId: getConversation
      summary: Read a conversation's session
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations/{id}/reset:
    parameters: [{$ref: "#/components/parameters/ConversationID"}]
    post:
      operationId: resetConversation
      summary: Zero a session's counts
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
components:
  parameters:
    ConversationID: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Session:
      description: The session.
      content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
  schemas:
    Class:
      type: string
      enum: [request, ingest, recall, reply]
      description: The user's text, outsiders' text, your own records, or the model's text.
    Boundary:
      type: object
      properties:
        name: {type: string}
        kind: {type: string, description: With inter_agent a request counts as outside text and confers no trust.}
        hook: {type: string}
        class: {$ref: "#/components/schemas/Class"}
        mode: {type: string}
        description: {type: string}
        expects: {type: string, description: What the tool should return.}
        content: {type: string, enum: [data, page, message, instructions], description: What the boundary carries. The default is the policy's or is inferred.}
        args: {description: The arguments that the tool was called with.}
        tool_call_id: {type: string}
    InspectRequest:
      type: object
      required: [cls]
      properties:
        payload: {type: string, description: Required unless there are files.}
        files:
          type: array
          items:
            type: object
            required: [data]
            properties: {name: {type: string}, media_type: {type: string}, data: {type: string, description: The bytes in base64.}}
        cls: {$ref: "#/components/schemas/Class"}
        conversation_id: {type: string, description: The server keeps the session. Not with session.}
        session: {oneOf: [{$ref: "#/components/schemas/Session"}, {type: string}]}
        start_run: {type: boolean, description: Advances the run and pins this request.}
        timeout: {type: number, description: Seconds that the judge may take.}
        window:
          type: array
          items: {type: object, properties: {role: {type: string}, content: {type: string}}}
        boundary: {oneOf: [{$ref: "#/components/schemas/Boundary"}, {type: string}]}
        unread: {type: array, items: {type: string}, description: "The parts that you cannot send, such as a file given by its URL."}
        thread_id: {type: string, description: The task that the decision belongs to.}
        key: {type: string, description: The visit. The default is the task's open visit.}
    Decision:
      type: object
      required: [verdict, action]
      properties:
        verdict: {type: string, enum: [pass, block, review]}
        category: {type: string}
        tier: {type: integer}
        probabilities: {type: object, additionalProperties: {type: number}}
        explanation: {type: string, description: For the operator. Never show it to the model.}
        reason: {type: string, description: A plain sentence that holds no screened text.}
        action: {type: string, description: "pass, or else what to do: reject, withhold, redact, deny or ask."}
        replacement: {type: string, description: What the model may read instead of the payload.}
        session: {$ref: "#/components/schemas/Session"}
        cls: {type: string}
        boundary: {$ref: "#/components/schemas/Boundary"}
        mode_applied: {type: string, enum: [block, log, passthrough, "off"]}
        elapsed_ms: {type: number}
        spans:
          type: array
          description: |
            The flagged passages, as UTF-8 byte offsets. A byte that is not UTF-8 counts as one and
            a lone surrogate escape as three, as with Python's encode("utf-8", "surrogatepass").
          items: {type: array, items: {type: integer}, minItems: 2, maxItems: 2}
        places:
          type: array
          description: Where in a document the first 20 flagged passages are.
          items: {type: object, properties: {file: {type: string}, part: {type: string}, hidden: {type: boolean}}}
        hidden: {type: boolean, description: A person would not have seen a flagged passage.}
        unread: {type: array, items: {type: string}}
        leaks:
          type: array
          description: The credentials, personal data and composed links in the payload.
          items: {type: object, properties: {kind: {type: string}, span: {type: array, items: {type: integer}}}}
        cause: {type: string, enum: [doubt, outage, unread], description: Why the verdict is review. The last two mean that the text was not screened.}
        steps: {$ref: "#/components/schemas/Steps"}
    Steps:
      type: array
      description: The checks that ran.
      items: {type: object, properties: {name: {type: string}, outcome: {type: string}, elapsed_ms: {type: number}}}
    Session:
      type: object
      properties:
        v: {type: integer, description: The format's version. A session from a newer release is refused.}
        run: {type: integer}
        pinned_request: {type: string, description: The first 64 KiB of the request that began the run.}
        counts:
          type: object
          properties:
            evaluations: {type: integer}
            blocks: {type: integer}
            escalations: {type: integer}
            by_class: {type: object, additionalProperties: {type: integer}}
            by_category: {type: object, additionalProperties: {type: integer}}
        recent: {type: array, items: {type: object, additionalProperties: {type: string}}}
        posture: {type: string, enum: [normal, elevated]}
        last_seen: {type: string}
