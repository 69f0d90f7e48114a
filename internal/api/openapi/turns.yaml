paths:
  /v1/turns/screen:
    post:
      operationId: screenTurn
      summary: Screen a history and its tools before a model call
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - {$ref: "#/components/schemas/Turn"}
                - properties:
                    after: {type: string, description: The seen of an earlier answer. pieces then holds only what follows.}
                    definitions: {type: array, description: The tools as the model will read them., items: {type: object}}
                    definitions_after: {type: string, description: An earlier definitions_seen in place of the list.}
                    window:
                      type: object
                      description: How much of the earlier messages the tiers are shown. The default is 12 of 2000 bytes.
                      properties: {messages: {type: integer}, bytes: {type: integer}}
                    reserve:
                      type: object
                      description: Holds the most that the call may cost against the budget.
                      properties:
                        provider: {type: string}
                        model: {type: string}
                        service_tier: {type: string}
                        max_output_tokens: {type: integer, description: The default is 4096.}
                        tags: {type: object, additionalProperties: {type: string}, description: They add to the task's tags and count against their caps.}
      responses:
        "200":
          description: What the model may read. A 409 unknown_digest means that the request must be sent whole.
          content:
            application/json:
              schema:
                allOf:
                  - {$ref: "#/components/schemas/Screened"}
                  - properties:
                      seen: {type: string, description: Stands for this history. It is empty while a piece awaits a verdict.}
                      definitions_seen: {type: string}
                      rejection: {type: string, description: Unless it is empty answer with this and do not call the model.}
                      definitions:
                        type: array
                        description: The tools that must change. A null definition is left out.
                        items: {type: object, properties: {index: {type: integer}, definition: {type: [object, "null"]}}}
                      grant: {type: object, description: As a reservation answers.}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/call:
    post:
      operationId: authorizeTurnCall
      summary: Hold a turn's tool call to the action rules
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AuthorizeRequest"}}}
      responses:
        "200":
          description: The decision. A refusal's replacement needs no screening when it comes back as the call's result.
          content:
            application/json:
              schema:
                allOf:
                  - {$ref: "#/components/schemas/Decision"}
                  - properties: {question: {type: string, description: With the action ask. The words to put to a person.}}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/result:
    post:
      operationId: screenTurnResult
      summary: Screen what a tool has just returned
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Turn"}, {properties: {piece: {$ref: "#/components/schemas/Piece"}}}]
      responses:
        "200": {description: What replaces it if anything does., content: {application/json: {schema: {$ref: "#/components/schemas/Screened"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/reply:
    post:
      operationId: takeTurnReply
      summary: Report a model's reply and its cost
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Turn"}, {properties: {charge: {type: object, description: The body of a task's charge.}}}]
      responses:
        "200":
          description: The changes to make in the reply.
          content:
            application/json:
              schema:
                allOf: [{$ref: "#/components/schemas/Screened"}, {properties: {receipt: {type: object, description: As a charge answers.}}}]
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/stream:
    post:
      operationId: filterChunk
      summary: Mask credentials and remove composed images in one chunk of a reply. Send the whole reply to /v1/turns/reply afterwards.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [conversation_id]
              properties:
                conversation_id: {type: string}
                text: {type: string}
                state: {type: object, description: From the answer to the previous chunk. It holds unmasked text.}
                last: {type: boolean, description: Ends the reply and gives what was held back.}
      responses:
        "200":
          description: The text that may be shown now.
          content: {application/json: {schema: {type: object, properties: {text: {type: string}, state: {type: object}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/turns/vouch:
    post:
      operationId: vouchForPieces
      summary: Name pieces that need no screening when they come in a history
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Turn"}}}
      responses:
        "200": {description: Noted., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/python/questions:
    post:
      operationId: pythonQuestions
      summary: For the Python package only. Say what its classifier should be asked about a turn.
      responses:
        "200": {description: The questions., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
components:
  schemas:
    Turn:
      type: object
      required: [conversation_id]
      properties:
        conversation_id: {type: string}
        thread_id: {type: string, description: The task. The default is the conversation.}
        key: {type: string, description: The visit. The default is the task's open visit.}
        hook: {type: string, description: A label for the decisions' boundaries.}
        timeout: {type: number, description: The seconds that the judge may take.}
        wait: {type: boolean, description: Wait for verdicts in log mode too.}
        pieces: {type: array, description: Oldest first., items: {$ref: "#/components/schemas/Piece"}}
    Piece:
      type: object
      required: [role]
      properties:
        role: {type: string, enum: [system, user, agent, outside, assistant, reasoning, call, tool]}
        text: {type: string}
        files:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              media_type: {type: string}
              data: {type: string, description: Base64. Leave it out for a file that is given by its URL or id.}
        id: {type: string, description: The id of the call that the piece is or answers.}
        tool: {type: string}
        args: {description: An object or a string that holds one., oneOf: [{type: object}, {type: string}]}
        description: {type: string, description: The tool's own. The judge reads it.}
        new: {type: boolean, description: A prompt that was just given.}
        refused: {type: boolean, description: A result that stands in for a call that did not run.}
    Screened:
      type: object
      properties:
        changes:
          type: array
          description: Every piece that must be replaced. Indices count from the start of the whole history.
          items:
            type: object
            properties:
              piece: {type: integer}
              text: {type: string}
              keep_files: {type: array, description: The indices of the piece's files that stay., items: {type: integer}}
        decisions:
          type: array
          description: Those made for this request. piece is -1 for a definition.
          items: {type: object, properties: {piece: {type: integer}, decision: {$ref: "#/components/schemas/Decision"}}}
        pending: {type: array, description: The pieces that log mode judges in the background., items: {type: integer}}
