paths:
  /v1/authorize:
    post:
      operationId: authorize
      summary: Hold a tool call to the action rules
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - {$ref: "#/components/schemas/AuthorizeRequest"}
                - properties: {wait: {type: number, description: Seconds to wait for a reviewer when approvals are in the inbox.}}
      responses:
        "200":
          description: The decision. Run the tool only if its action is pass.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations/{id}/resume:
    parameters: [{$ref: "#/components/parameters/ConversationID"}]
    post:
      operationId: resumeConversation
      summary: Say that a conversation has earlier messages, which were screened
      description: If the server no longer knows of them, the conversation counts as having read outside content.
      responses:
        "200": {description: Noted., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/conversations/{id}/taint:
    parameters: [{$ref: "#/components/parameters/ConversationID"}]
    post:
      operationId: taintConversation
      summary: Say that a conversation holds messages that were never screened
      description: From then on it counts as having read outside content.
      responses:
        "200": {description: Noted., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
components:
  schemas:
    AuthorizeRequest:
      type: object
      required: [conversation_id, tool]
      properties:
        conversation_id: {type: string}
        tool: {type: string}
        args: {description: An object or a string that holds one., oneOf: [{type: object}, {type: string}]}
        dir: {type: string, description: The folder that relative paths start from.}
        thread_id: {type: string, description: The task. It is the scope of totals.}
        key: {type: string, description: The visit. The default is the task's open visit.}
        tool_call_id: {type: string}
        request_id: {type: string, description: A retry with the same id and call gets the same pass.}
        approval: {type: string, description: The id from an earlier ask that a person has agreed to.}
        unattended: {type: boolean, description: Nobody can be asked. An ask becomes a deny.}
    Decision:
      properties:
        rule: {type: string, description: The action rule that failed or that an approval overrode.}
        approval: {type: string, description: With the action ask. Send it back once a person has agreed.}
