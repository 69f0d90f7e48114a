openapi: 3.1.0
info:
  title: Tollhouse
  version: "1"
  description: |
    A firewall and flight recorder for LLM agents. A block is a 200. A token or a key is needed
    once the server has a token. A body is read as JSON whatever its Content-Type. Unknown fields
    are ignored, and null counts as absent. Percent-encode any id in a path, so that team/7 is
    team%2F7 and .. is %2E%2E.

    The server holds 1,024 requests and 32 MiB of bodies at once, or one larger body, and a request
    waits 2 seconds for room. Bodies of up to 32 KiB never wait behind larger ones. While the
    detector or the ledger is the bottleneck, requests start in order of arrival, and wait up to
    10 seconds more. Headers may take 10 seconds and 32 KiB, and a client that stops reading is
    dropped after 20 seconds.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security: [{}, {bearer: []}, {header: []}]
paths:
  /healthz:
    get:
      operationId: health
      summary: Check that the server is up
      security: []
      responses:
        "200":
          description: It is up.
          content: {application/json: {schema: {type: object, properties: {status: {const: ok}}}}}
  /v1/policy:
    get:
      operationId: getPolicy
      summary: Read the policy in force
      responses:
        "200": {$ref: "#/components/responses/Policy"}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Read the Prometheus metrics
      responses:
        "200":
          description: This process's metrics.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.json:
    get:
      operationId: openAPI
      summary: Read this document
      responses:
        "200":
          description: The OpenAPI document.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: Tollhouse-Token}
  responses:
    Policy:
      description: The policy, laid out as in agent.yaml, without its webhooks' URLs and secrets.
      content:
        application/json:
          schema: {type: object, properties: {policy: {type: object}, warnings: {type: array, items: {type: string}}}}
    Error:
      description: |
        The request failed, and there is no verdict.

        | Status | Code | Cause |
        |---|---|---|
        | 400 | invalid_json, invalid_request | The message names the field or byte, and the fix. |
        | 400, 404 | no_agent | Tollhouse-Agent is missing or unknown. |
        | 401 | unauthorized | The token or key is missing or wrong. |
        | 403 | forbidden_host, forbidden_origin | The Host or Origin is not allowed. |
        | 403 | forbidden_role, forbidden_agent | The key has another role or another agent. |
        | 404 | not_found, gateway_off | There is no such route, or its upstream was not given. |
        | 404 | no_conversation, no_task, no_review | It is unknown or was pruned. |
        | 405 | method_not_allowed | Allow lists the methods. |
        | 408 | timeout | The body paused for 10 seconds, or fell that far behind 128 KiB a second. |
        | 409 | unknown_digest, settled | Send the whole history; the call was already answered. |
        | 413 | too_large | The body is over 72 MiB, or holds over 200,000 JSON values, 1 MiB that is not UTF-8, or 1 MiB in session, unread and boundary, its args aside. Treat it as a block. |
        | 415 | unsupported_encoding | The body is compressed. |
        | 429 | busy | The server is full and did nothing. Retry after Retry-After. |
        | 500 | internal | A bug. The log has the stack, and none of the payload. |
        | 503 | unavailable | The request was cancelled or the ledger is down. Retry after Retry-After. |
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message]
                properties: {code: {type: string}, message: {type: string}}
