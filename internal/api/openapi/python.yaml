tags:
  - name: python
    description: For Tollhouse's own Python package. They may change in any release, so call none of them yourself.
paths:
  /v1/python/screen:
    post:
      operationId: screen
      tags: [python]
      summary: Screen one payload for an adapter
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/InspectRequest"
                - type: object
                  properties:
                    votes:
                      type: array
                      description: From the client's own classifiers. They can only tighten.
                      items:
                        type: object
                        properties:
                          verdict: {type: string, enum: [pass, block, review]}
                          category: {type: string}
                          explanation: {type: string}
                          attack: {type: number}
                    oversize: {type: boolean, description: Counts and words the block for a payload that got a 413.}
      responses:
        "200":
          description: The decision.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/pause:
    post:
      operationId: pause
      tags: [python]
      summary: Keep a memo of a call whose tool has stopped to wait
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object}
      responses:
        "200":
          description: Done
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/unpause:
    post:
      operationId: unpause
      tags: [python]
      summary: Take the memo of a call that goes on
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object}
      responses:
        "200":
          description: Done
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/question:
    post:
      operationId: question
      tags: [python]
      summary: Learn what a client's own classifier should be asked
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/InspectRequest"
                - {type: object, properties: {supports_class: {type: boolean}}}
      responses:
        "200":
          description: The question, or null if the classifier has no say. Nothing is recorded.
          content:
            application/json:
              schema:
                type: object
                properties:
                  question:
                    type: [object, "null"]
                    properties:
                      payload: {type: string}
                      cls: {$ref: "#/components/schemas/Class"}
                      turns: {type: array, items: {type: object, properties: {u: {type: string}, a: {type: string}, t: {type: string}}}}
                      boundary: {$ref: "#/components/schemas/Boundary"}
                      elevated: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/policy:
    post:
      operationId: parsePolicy
      tags: [python]
      summary: Check a policy file without using it
      parameters: [{name: name, in: query, description: What errors call the file., schema: {type: string}}]
      requestBody:
        content: {application/yaml: {schema: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/inventory:
    post:
      operationId: inventory
      tags: [python]
      summary: List an agent's boundaries
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {type: string, description: The framework.}
                request_hook: {type: string}
                tool_hook: {type: string}
                tools: {type: array, items: {$ref: "#/components/schemas/Boundary"}}
      responses:
        "200":
          description: The inventory.
          content:
            application/json:
              schema:
                type: object
                properties:
                  boundaries: {type: array, items: {type: object}}
                  notes: {type: array, items: {type: string}}
                  warnings: {type: array, items: {type: string}}
                  report: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/sessions/start:
    post:
      operationId: startRun
      tags: [python]
      summary: Advance a session that the caller keeps, and pin a request
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {session: {$ref: "#/components/schemas/Session"}, request: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/sessions/record:
    post:
      operationId: recordVerdict
      tags: [python]
      summary: Count a verdict in a session that the caller keeps
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                session: {$ref: "#/components/schemas/Session"}
                payload: {type: string}
                verdict: {type: string, enum: [pass, block, review]}
                category: {type: string}
                cls: {$ref: "#/components/schemas/Class"}
                boundary: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/sessions/merge:
    post:
      operationId: mergeSessions
      tags: [python]
      summary: Join two branches of a session that the caller keeps
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                session: {$ref: "#/components/schemas/Session"}
                other: {$ref: "#/components/schemas/Session"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Error"}
