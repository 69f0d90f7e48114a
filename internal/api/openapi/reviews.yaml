paths:
  /v1/decisions:
    get:
      operationId: listDecisions
      summary: List decisions, newest first
      description: An unknown parameter is an error.
      parameters:
        - {name: outcome, in: query, schema: {type: string, enum: [stopped, attack, outage, doubt, leak, refused, held, approved, rejected, cleared, unread, passed]}}
        - {name: verdict, in: query, schema: {type: string}}
        - {name: mode, in: query, schema: {type: string}}
        - {name: boundary, in: query, schema: {type: string}, description: (none) selects those with no name.}
        - {name: cls, in: query, schema: {type: string}}
        - {name: category, in: query, schema: {type: string}}
        - {name: agent, in: query, schema: {type: string}}
        - {name: thread_id, in: query, schema: {type: string}}
        - {name: conversation_id, in: query, schema: {type: string}}
        - {name: tool_call_id, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {type: string}, description: A date in UTC or a time.}
        - {name: until, in: query, schema: {type: string}, description: A date includes its day.}
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 500}}
        - {name: cursor, in: query, schema: {type: string}, description: The last page's next.}
      responses:
        "200":
          description: A page of the ledger's rows.
          content:
            application/json:
              schema: {type: object, properties: {decisions: {type: array, items: {type: object}}, next: {type: [string, "null"]}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reviews:
    get:
      operationId: listReviews
      summary: List what was held, newest first
      description: This and the routes below need a reviewer's key.
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/ReviewState"}}
        - {name: kind, in: query, schema: {type: string, enum: [call, text]}}
        - {name: agent, in: query, schema: {type: string}}
        - {name: thread_id, in: query, schema: {type: string}}
        - {name: boundary, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, default: 50, maximum: 100}}
        - {name: cursor, in: query, schema: {type: string}, description: The last page's next.}
      responses:
        "200":
          description: A page of reviews.
          content:
            application/json:
              schema: {type: object, properties: {reviews: {type: array, items: {$ref: "#/components/schemas/Review"}}, next: {type: [string, "null"]}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reviews/cases:
    get:
      operationId: exportCases
      summary: Export the answered texts as cases for eval and train
      responses:
        "200": {description: One case on each line., content: {application/jsonl: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reviews/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getReview
      summary: Read one review
      responses:
        "200": {description: The review., content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: answerReview
      summary: Answer a review
      description: A call that is settled or has expired gives 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [answer]
              properties: {answer: {type: string, enum: [approve, reject, false_alarm, attack]}, note: {type: string}}
      responses:
        "200": {description: The review with its answer., content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/clearances:
    get:
      operationId: listClearances
      summary: List the false alarms that are cleared
      responses:
        "200":
          description: Each has its review's id.
          content: {application/json: {schema: {type: object, properties: {clearances: {type: array, items: {type: object}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/clearances/{id}:
    delete:
      operationId: revokeClearance
      summary: Revoke a clearance
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: Revoked., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
components:
  schemas:
    ReviewState: {type: string, enum: [pending, approved, rejected, false_alarm, attack, cleared, expired, asked, refused]}
    Review:
      type: object
      required: [id, kind, state]
      properties:
        id: {type: string, description: A call's is its approval id.}
        kind: {type: string, enum: [call, text]}
        state: {$ref: "#/components/schemas/ReviewState"}
        agent: {type: string}
        thread_id: {type: string}
        conversation_id: {type: string}
        boundary: {type: string}
        reason: {type: string}
        rule: {type: string}
        at: {type: string}
        expires: {type: string}
        request: {type: string, description: What the user had asked.}
        text: {type: string, description: With credentials masked.}
        spans: {type: array, description: UTF-8 byte offsets into text., items: {type: array, items: {type: integer}}}
        decoded: {type: array, description: What a model reads in hidden passages., items: {type: string}}
        tool: {type: string}
        args: {description: The call's arguments with credentials masked.}
        values: {type: array, description: Each value with its path and where it was read., items: {type: object}}
        missing: {type: string, description: Why there is no text or there are no arguments.}
        answered_by: {type: string}
        answered_at: {type: string}
        note: {type: string}
    AuthorizeRequest:
      properties:
        rejected: {type: boolean, description: A person said no to the ask.}
        approver: {type: string, description: Who answered. It is only recorded.}
    Decision:
      properties:
        stop: {type: string, enum: [attack, outage, doubt, leak, refused, held], description: Why it was stopped or would have been.}
        review: {type: string, description: The id of what is held for a reviewer.}
        replay: {type: boolean, description: The same call was given this answer before.}
