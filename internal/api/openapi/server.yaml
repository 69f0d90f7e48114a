openapi: 3.1.0
info:
  title: Tollhouse
  version: "1"
  description: A firewall and flight recorder for LLM agents. A block is a 200. A token is needed once the server has one.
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
      description: The policy, laid out as in agent.yaml.
      content:
        application/json:
          schema: {type: object, properties: {policy: {type: object}, warnings: {type: array, items: {type: string}}}}
    Error:
      description: The request failed. Treat a 413 as a block.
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
